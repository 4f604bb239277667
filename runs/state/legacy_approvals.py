"""Works out whose approvals counted for the events that version 0.1.0 stored, which do not list them."""

import tomllib
from datetime import datetime

from django.db.models import Q

from runs.access import Right, rights_of
from runs.models import Chain, Event, EventKind, Origin, Role, Run, User, Version
from runs.models.payloads import ApprovalData, RoleData, UserData, VersionData
from runs.state.events import entries

_ABOUT_RIGHTS = (EventKind.USER_CREATED, EventKind.ROLE_CHANGED, EventKind.USER_DISABLED, EventKind.USER_ENABLED)


def who_counted(run_id: int, version: int, approvals: list[Event]) -> set[str]:
    """The last approver, and each earlier one who could still have approved at that moment, as the record has it."""
    last = approvals[-1]
    earlier = {event.actor for event in approvals} - {last.actor}
    if earlier:
        earlier -= _without_the_right(earlier, last.at)
        if (makers := earlier & _makers(run_id, version, last)) and not _allowed_self_approval(last):
            earlier -= makers
    return earlier | {last.actor}


def _without_the_right(names: set[str], moment: datetime) -> set[str]:
    """Those who were disabled at that moment, or had a role that may not decide."""
    users = {name: User(username=name, role=Role.OPERATOR) for name in names}
    changes = Event.objects.filter(chain=Chain.SYSTEM, kind__in=_ABOUT_RIGHTS, at__lte=moment).order_by("seq")
    for change in changes:
        if (user := users.get(change.payload(UserData).user)) is None:
            continue
        if change.kind in (EventKind.USER_CREATED, EventKind.ROLE_CHANGED):
            user.role = change.payload(RoleData).role
        else:
            user.is_active = change.kind == EventKind.USER_ENABLED
    return {
        name for name, user in users.items() if not user.is_active or Right.DECIDE not in rights_of(Role(user.role))
    }


def _makers(run_id: int, version: int, approval: Event) -> set[str]:
    """Whoever asked for the run, or edited its plan since a version last ran."""
    started = Event.objects.filter(chain=approval.chain_id, kind=EventKind.RUN_STARTED, seq__lt=approval.seq)
    since = max((event.payload(VersionData).version for event in started), default=0)
    edits = Version.objects.filter(run=run_id, origin=Origin.HUMAN, number__gt=since, number__lte=version)
    requester = Run.objects.filter(pk=run_id).values("requester")
    makers = User.objects.filter(Q(pk__in=edits.values("author")) | Q(pk__in=requester))
    return set(makers.values_list("username", flat=True))


def _allowed_self_approval(approval: Event) -> bool:
    """Whether the policy of that moment did. Retention removes the approval's copy, but not the system chain's."""
    policy_hash = approval.payload(ApprovalData).policy_hash
    changes = Event.objects.filter(kind=EventKind.POLICY_CHANGED, body__contains=policy_hash)
    for entry in entries([approval, *changes[:1]], only=["policy"]):
        try:
            # Not as a Policy, since today's rules may refuse a file that was valid then.
            return tomllib.loads(entry.data.get("policy") or "").get("self_approval") is not False
        except tomllib.TOMLDecodeError:
            continue
    return True
