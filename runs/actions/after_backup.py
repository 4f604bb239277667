"""What happened after a backup was made, and must not be undone or repeated when it is restored."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from django.db import DatabaseError, connection
from django.db.models import Max
from django.utils import timezone

from runs.access import rights_of
from runs.actions.change import system_change
from runs.actions.cron_schedules import record_pause
from runs.actions.groups import change_groups
from runs.actions.lost_removals import LostRemovals
from runs.actions.pausing import pause_all
from runs.actions.projects_after_backup import close_projects_again
from runs.actions.sign_on import disconnect
from runs.actions.standing_approvals import record_revocation
from runs.actions.tokens import revoke_token
from runs.actions.users import set_enabled, set_role
from runs.audit.ledger import SYSTEM
from runs.audit.proof import read_event
from runs.engine.policy.groups import named
from runs.engine.values import JsonObject
from runs.errors import Conflict
from runs.models import Chain, Event, EventKind, OutsideTool, Role, Run, Schedule, StandingApproval, User
from runs.state.pause import are_all_paused

# How many runs may have been lost: more than a burst could add, and more than any team submits on average.
_LOST_AT_ONCE, _LOST_EACH_SECOND = 10_000, 10


@dataclass(frozen=True)
class Replaced:
    """What can be read of the database that a restore replaces. On a new machine that is nothing."""

    last_run: int | None = None
    system_events: tuple[tuple[str, str], ...] = ()  # the hash and text of each, oldest first
    removals: LostRemovals = field(default_factory=LostRemovals)

    @classmethod
    def read(cls) -> "Replaced":
        """Read only a few columns, since the database may be damaged, have no tables, or be of another version."""
        last_run, events = None, []
        with suppress(DatabaseError):
            events = list(Event.objects.filter(chain=Chain.SYSTEM).order_by("seq").values_list("hash", "body"))
        with suppress(DatabaseError):
            last_run = _last_run()
        return cls(last_run, tuple(events), LostRemovals.read())

    def events_since_backup(self) -> list[JsonObject] | None:
        """The system events that the backup lacks. None if the replaced database is unrelated, or older."""
        restored = set(Event.objects.filter(chain=Chain.SYSTEM).values_list("hash", flat=True))
        own = {hash for hash, _ in self.system_events}
        if not own & restored or own < restored:
            return None
        return _readable(body for hash, body in self.system_events if hash not in restored)

    def knows_last_run(self) -> bool:
        """Whether the replaced database continued from the restored backup, and so has seen every run since."""
        if self.last_run is None or self.last_run < _last_run():
            return False
        return self.events_since_backup() is not None


def _readable(bodies: Iterable[str]) -> list[JsonObject]:
    """The fields of the events that can be read. A damaged one must not prevent the restore."""
    return [fields for fields in map(read_event, bodies) if fields and isinstance(fields.get("data"), dict)]


def _last_run() -> int:
    """The highest number that has been used, or passed over by an earlier restore."""
    restores = Event.objects.filter(kind=EventKind.RECORD_RESTORED).values_list("body", flat=True)
    passed_over = (fields["data"].get("next_run", 1) - 1 for fields in _readable(restores))
    last: int = max([Run.objects.aggregate(last=Max("pk", default=0))["last"], *passed_over])
    return last


def skip_lost_run_numbers(made_at: datetime, replaced: Replaced) -> int:
    """Skip the numbers of the runs that a restore loses, and return the next run's number.

    Otherwise a program that waits for a lost run could be given another run's approval. Where the replaced database
    cannot tell the last number, the count goes past all that could have been used since the backup.
    """
    last = replaced.last_run or 0
    if not replaced.knows_last_run():
        seconds = max((timezone.now() - made_at).total_seconds(), 0)
        last = max(last, _last_run() + _LOST_AT_ONCE + int(seconds * _LOST_EACH_SECOND))
    table = Run._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s, false)", [table, last + 1])
        else:
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [table])
            cursor.execute("INSERT INTO sqlite_sequence (name, seq) VALUES (%s, %s)", [table, last])
    return last + 1


def withdraw_access_again(replaced: Replaced) -> list[str]:
    """Take away again the access that was taken away after the backup. Returns what to tell the person who restores.

    Nothing that was granted since is granted again, since an intruder's changes may be the reason for the restore.
    """
    # Nothing can be added to a system chain that does not verify, and no access changes without an event.
    with suppress(Conflict):
        if (events := replaced.events_since_backup()) is not None:
            said = [sentence for user in User.objects.order_by("username") for sentence in _withdraw(user, events)]
            return [*said, *close_projects_again(events), *_tools_that_are_back(events)]
    return [
        "What changed after the backup cannot be taken from a database here, so people, roles, passwords and tokens "
        "are as they were then. On the Team page, withdraw again whatever was withdrawn since. "
        "Repeat any `agentui forget` that was run since."
    ]


def pause_again(replaced: Replaced) -> list[str]:
    """A restore during a pause must not end it. Returns what to tell the person who restores."""
    switches = (EventKind.ALL_PAUSED, EventKind.ALL_RESUMED)
    with suppress(Conflict):
        since = [event["kind"] for event in replaced.events_since_backup() or () if event["kind"] in switches]
        if since[-1:] == [EventKind.ALL_PAUSED]:
            pause_all(SYSTEM)
    return ["All runs are paused. To let them go on: agentui resume"] if are_all_paused() else []


def stop_recurring_work() -> list[str]:
    """Pause every schedule and revoke every standing approval. Returns what to tell the person who restores.

    They may have been ended since the backup, and a time or a run that the backup has yet to do may have been done.
    """
    schedules = list(Schedule.objects.exclude(next_at=None).order_by("pk"))
    approvals = list(StandingApproval.objects.filter(is_revoked=False).order_by("pk"))
    with suppress(Conflict), system_change(SYSTEM) as ledger:
        for schedule in schedules:
            record_pause(ledger, schedule)
        for approval in approvals:
            record_revocation(ledger, approval)
    # A system chain that does not verify takes no event, but they must stop all the same.
    Schedule.objects.update(next_at=None)
    StandingApproval.objects.update(is_revoked=True)
    said = {
        "Schedules that are paused until someone resumes them": len(schedules),
        "Standing approvals that are revoked, to be given again if they are still wanted": len(approvals),
    }
    return [f"{words}: {count:,}." for words, count in said.items() if count]


def _tools_that_are_back(events: list[JsonObject]) -> list[str]:
    """They stay, like every other part of the restored policy, so the person has to be told."""
    decided = (event for event in events if event["kind"] in (EventKind.OFFER_ACCEPTED, EventKind.OFFER_REMOVED))
    last = {(event["data"].get("project"), event["data"].get("tool")): event["kind"] for event in decided}
    accepted = OutsideTool.objects.exclude(accepted=None).order_by("name").values_list("project__name", "name")
    return [
        f"The tool {name} of the project {project} was removed after the backup. Remove it again on the Tools page."
        for project, name in accepted
        if last.get((project, name)) == EventKind.OFFER_REMOVED
    ]


def _withdraw(user: User, events: list[JsonObject]) -> list[str]:
    said = []
    own = [(event["kind"], event["data"]) for event in events if event["data"].get("user") == user.username]
    for token in (data.get("token") for kind, data in own if kind == EventKind.TOKEN_REVOKED):
        if user.tokens.filter(pk=token).exists():
            revoke_token(SYSTEM, user, token)
            said.append(f"Token {token} of {user.username} stays revoked.")
    roles = [
        Role(data["role"]) for kind, data in own if kind == EventKind.ROLE_CHANGED and data.get("role") in Role.values
    ]
    if roles and rights_of(Role(user.role)) - rights_of(roles[-1]):
        set_role(SYSTEM, user, roles[-1])
        said.append(f"{user.username} keeps the {roles[-1]} role.")
    if left := _groups_left(user, [data for kind, data in own if kind == EventKind.GROUPS_CHANGED]):
        change_groups(SYSTEM, user, remove=left)
        said.append(f"{user.username} stays out of {named(left)}.")
    switches = [kind for kind, _ in own if kind in (EventKind.USER_DISABLED, EventKind.USER_ENABLED)]
    if user.is_active and switches[-1:] == [EventKind.USER_DISABLED]:
        set_enabled(SYSTEM, user, enabled=False)
        said.append(f"{user.username} stays disabled.")
    if user.subject and any(kind == EventKind.USER_DISCONNECTED for kind, _ in own):
        disconnect(SYSTEM, user)
        said.append(f"{user.username} stays disconnected from single sign-on.")
    if user.has_usable_password() and any(kind == EventKind.PASSWORD_SET for kind, _ in own):
        _remove_password(user)
        said.append(
            f"{user.username} changed their password after the backup, so the old one does not work. "
            f"Let them in with: agentui user {user.username} --link"
        )
    return said


def _groups_left(user: User, changes: list[JsonObject]) -> list[str]:
    is_in = {group: side == "added" for data in changes for side in ("removed", "added") for group in data[side]}
    return [group for group in user.groups if not is_in.get(group, True)]


def _remove_password(user: User) -> None:
    with system_change(SYSTEM) as ledger:
        user.set_unusable_password()
        user.save(update_fields=["password"])
        ledger.record(EventKind.PASSWORD_SET, {"user": user.username, "removed": True})
