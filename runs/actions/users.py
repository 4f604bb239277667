"""Users and tokens. Their changes go in the system chain."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction
from django.urls import reverse
from sesame.utils import get_query_string

from runs.audit import keys
from runs.audit.ledger import SYSTEM, Actor, Ledger
from runs.engine.text import repair
from runs.errors import Refusal
from runs.models import Chain, Kind, Role, Token, User


@contextmanager
def _system_change(actor: Actor) -> Iterator[Ledger]:
    with transaction.atomic():
        chain, _ = Chain.objects.select_for_update(no_key=True).get_or_create(name=Chain.SYSTEM)
        ledger = Ledger(chain, actor)
        yield ledger
        ledger.seal()


def open_record() -> None:
    with _system_change(SYSTEM) as ledger:
        ledger.record(Kind.RECORD_OPENED, {"public_key": keys.public_key().public_bytes_raw().hex()})


def find_user(name: str) -> User | None:
    # A database cannot even be asked for NUL or a lone surrogate.
    return User.objects.filter(username=User.normalize_username(name)).first() if name.isprintable() else None


def save_user(actor: Actor, name: str, role: Role) -> User:
    """Create the user, or change the role."""
    with _system_change(actor) as ledger:
        name = User.normalize_username(name)
        user = find_user(name)
        if user is None:
            user = _new_user(name, role)
            ledger.record(Kind.USER_CREATED, {"user": name, "role": role})
        elif user.role != role:
            ledger.record(Kind.ROLE_CHANGED, {"user": name, "role": role, "before": user.role})
            user.role = role
        user.save()
        return user


def _new_user(name: str, role: Role) -> User:
    user = User(username=name, role=role)
    user.set_unusable_password()
    if name.casefold() == Actor.SYSTEM_NAME:
        raise Refusal("invalid_name", f"The name {name} stands for agentui itself in the record. Choose another.")
    try:
        user.clean_fields()
    except ValidationError:
        raise Refusal("invalid_name", "A name has 1 to 150 letters, digits or @ . + - _ and no spaces.") from None
    return user


def check_password_strength(password: str) -> None:
    if repair(password) != password:
        raise Refusal("invalid_password", "The password is not valid text. Send it as UTF-8.")
    try:
        validate_password(password)
    except ValidationError as error:
        raise Refusal("weak_password", " ".join(error.messages)) from None


def set_password(actor: Actor, user: User, password: str) -> None:
    check_password_strength(password)
    user.set_password(password)
    with _system_change(actor) as ledger:
        user.save(update_fields=["password"])
        ledger.record(Kind.PASSWORD_SET, {"user": user.username})


def create_token(actor: Actor, user: User) -> str:
    """Only its hash is stored, so this is the one time that it can be seen."""
    secret = "aui_" + secrets.token_urlsafe(32)
    with _system_change(actor) as ledger:
        token = Token.objects.create(user=user, digest=Token.digest_of(secret), created_at=ledger.now)
        ledger.record(Kind.TOKEN_CREATED, {"user": user.username, "token": token.pk})
    return secret


def first_admin() -> User | None:
    """The admin who still needs a sign-in link, made if need be. None once any admin has a password."""
    admins = list(User.objects.filter(role=Role.ADMIN, is_active=True).order_by("pk"))
    if any(admin.has_usable_password() for admin in admins):
        return None
    if not admins and User.objects.filter(username="admin").exists():
        return None  # someone gave that name a lesser role on purpose
    return admins[0] if admins else save_user(SYSTEM, "admin", Role.ADMIN)


def sign_in_path(user: User) -> str:
    return reverse("sign_in_link") + str(get_query_string(user))
