"""Who is in which group. A group is only a name, and exists while it has a member or a policy's rule names it."""

from collections.abc import Collection

from runs.actions.users import managing
from runs.audit.ledger import Actor
from runs.engine.policy.groups import FORM_OF_NAME, is_group_name
from runs.engine.values import shorten
from runs.errors import Refusal
from runs.models import EventKind, User
from runs.state.groups import every_group

MOST_GROUPS = 200  # of one person


def spelt_as_known(typed: Collection[str]) -> list[str]:
    """The names that a person typed. `Platform` means `platform` if only that exists, since it would match no rule."""
    known = [group.name for group in every_group()]
    by_folded = {name.casefold(): name for name in known}
    names = filter(None, (name.strip() for each in typed for name in each.split(",")))
    return [name if name in known else by_folded.get(name.casefold(), name) for name in names]


def change_groups(actor: Actor, user: User, *, add: Collection[str] = (), remove: Collection[str] = ()) -> None:
    if unusable := next((name for name in add if not is_group_name(name)), None):
        raise Refusal("invalid_name", f"A group's name {FORM_OF_NAME}, so {shorten(unusable, 120)!r} cannot be one.")
    with managing(actor) as ledger:
        user.refresh_from_db()
        before = set(user.groups)
        after = (before - set(remove)) | set(add)
        if len(after) > MOST_GROUPS:
            raise Refusal("too_many_groups", f"A person can be in {MOST_GROUPS} groups at most.")
        if after != before:
            moves = {"added": sorted(after - before), "removed": sorted(before - after)}
            ledger.record(EventKind.GROUPS_CHANGED, {"user": user.username} | moves)
            user.groups = sorted(after)
            user.save(update_fields=["groups"])
