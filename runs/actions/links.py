"""The tokens of sign-in links. A person has at most one valid link, and it works once.

django-sesame signs a token, and ends it after a day, a sign-in or a new password. Its scope is the hash of the last
event that ends the person's older links, so no table of links is needed.
"""

import re

from django.utils import timezone
from sesame.backends import ModelBackend
from sesame.utils import get_token

from runs.models import Chain, Event, EventKind, User
from runs.models.payloads import UserData

# A restore counts, because the backup does not know which links have been used or ended since it was made.
_ENDING_KINDS = (EventKind.LINK_CREATED, EventKind.USER_DISABLED, EventKind.RECORD_RESTORED)


def _scope(user: User) -> str:
    for event in Event.objects.filter(chain_id=Chain.SYSTEM, kind__in=_ENDING_KINDS).order_by("-seq"):
        if event.kind == EventKind.RECORD_RESTORED or event.payload(UserData).user == user.username:
            return event.hash
    return ""


def token_for(user: User) -> str:
    """A token that begins with the user's id, because the scope must be known to check the signature."""
    return f"{user.pk}.{get_token(user, _scope(user))}"


def owner_of(token: str) -> User | None:
    """The person whom the token would sign in now. Asking changes nothing."""
    parts = re.fullmatch(r"([0-9]{1,9})\.([\w-]+)", token, re.ASCII)
    if parts is None or (user := User.objects.filter(pk=parts[1]).first()) is None:
        return None
    # Django's `authenticate` would count a dead link as a failed sign-in of everyone at that address.
    # A signature cannot be guessed, so it needs no such limit.
    signed_for = ModelBackend().authenticate(None, parts[2], _scope(user))
    return signed_for if signed_for == user else None


def spend(token: str) -> User | None:
    """Use up the token, and return its owner. Of two requests with one token, only one succeeds."""
    user = owner_of(token)
    if user and User.objects.filter(pk=user.pk, last_login=user.last_login).update(last_login=timezone.now()):
        return user
    return None
