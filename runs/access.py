"""The only rights check, for pages, sockets, the API and actions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

from runs import projects
from runs.engine.checks.findings import Finding
from runs.engine.plans.diff import PlanDiff
from runs.engine.policy.schema import Policy
from runs.errors import Forbidden, NotFound, Stale
from runs.models import Approval, Event, EventKind, Origin, Role, Run, RunStatus, User
from runs.models.kinds import NEW_VERSION
from runs.models.payloads import DisclosureData, NewVersionData, NoPlanData, PlanData, PreviewData, VersionData
from runs.models.runs import RunQuerySet
from runs.models.sight import EVERYTHING, Sight


class Right(StrEnum):
    SUBMIT = "submit tasks"
    EDIT = "edit or cancel runs"
    DECIDE = "decide on plans and steps"
    OVERRIDE = "override the policy"
    SEE_ALL = "see other people's runs"
    MANAGE = "manage users and tokens"


_RIGHTS = {
    Role.REQUESTER: {Right.SUBMIT, Right.EDIT},
    Role.OPERATOR: {Right.SUBMIT, Right.EDIT, Right.DECIDE, Right.SEE_ALL},
    Role.AUDITOR: {Right.SEE_ALL},
    Role.ADMIN: set(Right),
}


def rights_of(role: Role) -> set[Right]:
    return _RIGHTS[role]


def may(user: User, right: Right) -> bool:
    return user.is_active and right in rights_of(Role(user.role))


def visible_runs(user: User) -> RunQuerySet:
    return Run.objects.all() if may(user, Right.SEE_ALL) else Run.objects.filter(requester=user)


def no_such_run(run_id: int) -> NotFound:
    return NotFound("not_found", f"There is no run {run_id}, or you may not see it.")


def require(user: User, right: Right, run: Run | None = None) -> None:
    if run and run.requester_id != user.pk and not may(user, Right.SEE_ALL):
        raise no_such_run(run.pk)
    if not may(user, right):
        raise Forbidden("forbidden", f"The {user.role} role may not {right}.")


def own_work(user: User, run: Run, policy: Policy) -> str | None:
    """Why `self_approval = false` bars this person from approving, overriding or confirming, if it does."""
    if policy.self_approval:
        return None
    if run.requester_id == user.pk:
        return "You asked for this run, and the policy wants someone else to decide on it."
    if run.versions.filter(number__gt=_approved_before(run), origin=Origin.HUMAN, author=user).exists():
        return "You edited this plan, and the policy wants someone else to decide on it."
    return None


def _approved_before(run: Run) -> int:
    """The number of the last version that ran before the current one. Edits since then bar their author."""
    # This is read from the record, because counting approvals would depend on how many the policy asks for today.
    starts = Event.objects.filter(chain__run=run, kind=EventKind.RUN_STARTED).order_by("-seq")[:2]
    started = {event.payload(VersionData).version for event in starts}
    return max(started - {run.version.number if run.version else 0}, default=0)


def could_approve(user: User, run: Run, policy: Policy) -> bool:
    """Whether this person may approve the run. An approval under review counts only while this is true."""
    return may(user, Right.DECIDE) and not own_work(user, run, policy)


def why_not_start_preview(user: User, run: Run, policy: Policy) -> str | None:
    """Why this person may not start looking and previewing, which read files and spend money before approval."""
    if policy.preview == "off" and not run.awaits_start:  # a task that waits from before is then only planned
        return "The policy has switched previews off."
    if may(user, Right.EDIT) if policy.preview == "everyone" else could_approve(user, run, policy):
        return None
    return "Only someone who may approve this run can start a preview of it."


def may_start_preview(user: User, run: Run, policy: Policy) -> bool:
    return run.execute and why_not_start_preview(user, run, policy) is None


def counting_approvals(run: Run, policy: Policy, preview_hash: str | None = None) -> list[Approval]:
    """The approvals of the version under review, by people who could still give them.

    Only those for one preview's hash count together, or with "" those without a preview. By default that is whichever
    the latest approval was for, unless its preview has been replaced.
    """
    given = [a for a in Approval.objects.of_version(run.version_id) if a.user and could_approve(a.user, run, policy)]
    if preview_hash is None:
        ready = run.ready_preview_hash
        usable = (a.preview_hash for a in sorted(given, key=lambda a: a.created_at, reverse=True))
        preview_hash = next((each for each in usable if each in ("", ready)), ready)
    return [approval for approval in given if approval.preview_hash == preview_hash]


def counting_overrides(run: Run, policy: Policy, preview_hash: str | None = None) -> set[Finding]:
    """The findings of the version under review that were overridden, by people who could still do so."""
    by_admins = (a for a in counting_approvals(run, policy, preview_hash) if a.user and may(a.user, Right.OVERRIDE))
    return {finding for approval in by_admins for finding in approval.overridden_findings}


def already_approved(user: User, run: Run, policy: Policy, preview_hash: str | None = None) -> str | None:
    """Why this person's approval would add nothing, if that is so."""
    approvers = [each.user for each in counting_approvals(run, policy, preview_hash)] if policy.approvals > 1 else []
    if user in approvers and len(approvers) < policy.approvals:
        return "You have approved this version. It needs someone else too."
    return None


@dataclass(frozen=True)
class Rights:
    """What one person may do with a run that they can see. People with equal rights get the same page."""

    edit: bool
    decide: bool
    override: bool
    see_all: bool
    preview: bool
    barred: str | None
    is_own_work: bool  # an admin who has merely approved already may still add an override

    @classmethod
    def of(cls, user: User, run: Run, policy: Policy) -> "Rights":
        barred = own = own_work(user, run, policy)
        if run.status == RunStatus.REVIEW:
            barred = already_approved(user, run, policy, run.ready_preview_hash) or barred
        edit, decide, override = (may(user, right) for right in (Right.EDIT, Right.DECIDE, Right.OVERRIDE))
        preview = may_start_preview(user, run, policy)
        return cls(edit, decide, override, may(user, Right.SEE_ALL), preview, barred, own is not None)


_ENDS_A_SPAN = (*NEW_VERSION, EventKind.RUN_REPLANNING, EventKind.REVISION_REQUESTED)
_BEGINS_A_SPAN = (EventKind.RUN_STARTED, EventKind.RUN_RESUMED)
_WITH_A_MESSAGE = (EventKind.PLAN_REJECTED, EventKind.RUN_CANCELLED)
_DECIDING_SIGHT = (
    *_BEGINS_A_SPAN,
    *_ENDS_A_SPAN,
    *_WITH_A_MESSAGE,
    *(EventKind.PREVIEW_REQUESTED, EventKind.PREVIEW_READY, EventKind.PLAN_APPROVED),
    *(EventKind.PLANNER_ASKED, EventKind.PLANNER_ANSWERED, EventKind.PLANNER_DECLINED, EventKind.PLANNER_DISCLOSED),
    EventKind.STEP_COMMENTED,
)


def sight_of(user: User, run: Run) -> Sight:
    """What this person may see of a run that is visible to them.

    Looking and previewing read files before anyone has approved that. So from the moment that they begin, a requester
    sees only what has been approved, and what people have written without it.
    """
    if may(user, Right.SEE_ALL):
        return EVERYTHING
    deciding = Event.objects.filter(chain__run=run, kind__in=_DECIDING_SIGHT)
    events = list(deciding.filter(seq__lte=run.chain.seq).order_by("seq")) if run.wants_preview else []
    since = next((event.seq for event in events if event.kind == EventKind.PREVIEW_REQUESTED), None)
    if since is None:
        return Sight(restricted=False)
    started = (event.payload(PlanData) for event in events if event.kind == EventKind.RUN_STARTED)
    approved = {(each.version, each.preview_hash) for each in started}
    ready = (event.payload(PreviewData) for event in events if event.kind == EventKind.PREVIEW_READY)
    sight = Sight(
        restricted=False,
        since=since,
        versions=_open_versions(events, since, {version for version, _ in approved}),
        early_versions=sum(event.kind in NEW_VERSION and event.seq < since for event in events),
        previews=frozenset(each.preview for each in ready if each.preview_hash in {digest for _, digest in approved}),
        spans=tuple(_spans(events, run.chain.seq)),
        tools=frozenset(projects.scope_of(run).catalog),
    )
    return replace(sight, pieces=frozenset({*_open_pieces(events, sight, approved, user), *_open_words(events, user)}))


def _open_versions(events: list[Event], since: int, approved: set[int]) -> frozenset[int]:
    """A planner that may look quotes files in its plan, and each version that is made from that plan keeps them."""
    numbers = {0}
    for event in (event for event in events if event.kind in NEW_VERSION):
        made = event.payload(NewVersionData)
        is_from_open_plan = made.origin in (Origin.HUMAN, Origin.DRIFT) and made.version - 1 in numbers
        if event.seq < since or made.version in approved or is_from_open_plan:
            numbers.add(made.version)
    return frozenset(numbers - {0})


def _spans(events: list[Event], last: int) -> Iterator[range]:
    for start in (event.seq for event in events if event.kind in _BEGINS_A_SPAN):
        yield range(start, next((e.seq for e in events if e.kind in _ENDS_A_SPAN and e.seq > start), last + 1))


def _open_pieces(
    events: list[Event], sight: Sight, approved: set[tuple[int, str | None]], user: User
) -> Iterator[tuple[int, str]]:
    version = 0
    for event in events:
        names: Iterable[str] = ()
        if event.kind in NEW_VERSION:
            version = event.payload(VersionData).version
            names = ["plan", "findings", "files", "explanation"] if sight.sees_version(version) else []
            names = [*names, "diff"] if sight.sees_diff(version) else names
        elif event.kind == EventKind.PLAN_APPROVED:
            given = event.payload(PlanData)
            names = event.fields["content"] if (given.version, given.preview_hash) in approved else ()
        elif event.kind == EventKind.STEP_COMMENTED:
            # A comment on a line of a diff has that line as restricted content.
            is_open = sight.sees_version(version) and "restricted" not in event.fields
            names = ["comment"] if is_open or event.actor == user.username else ()
        elif event.kind in _WITH_A_MESSAGE:
            names = ["comment"]
        yield from ((event.seq, name) for name in names)


def _open_words(events: list[Event], user: User) -> Iterator[tuple[int, str]]:
    """The planner's question, or its reason for declining, can quote files only if it has looked at some.

    Then someone who may decide has to disclose it. An answer can repeat its question, so it is shown as that is.
    """
    disclosed = {e.payload(DisclosureData).event for e in events if e.kind == EventKind.PLANNER_DISCLOSED}
    is_open = False
    for event in events:
        if event.kind in (EventKind.PLANNER_ASKED, EventKind.PLANNER_DECLINED):
            is_open = event.seq in disclosed or not event.payload(NoPlanData).has_looked
        elif event.kind != EventKind.PLANNER_ANSWERED:
            continue
        if is_open or (event.kind == EventKind.PLANNER_ANSWERED and event.actor == user.username):
            yield from ((event.seq, name) for name in event.fields["content"])


def why_hidden(run: Run) -> str | None:
    """Why the run's plan or preview is hidden from the person for whom it was loaded, if one of them is."""
    sight = run.sight
    if not sight.hides_unapproved:
        return None
    until = "Nobody approved it, so that stays so." if run.has_ended else "You will see it once it is approved."
    if run.version and not sight.sees_version(run.version.number):
        return f"The planner could read files for this plan, and may quote them, so only its outline is shown. {until}"
    if run.preview and not sight.sees_preview(run.preview.number):
        return f"The preview has read files, so its outputs, errors and changes are hidden. {until}"
    return None


def diff_for(user: User, stale: Stale) -> PlanDiff:
    """What this person is told of the versions that they have missed."""
    return stale.diff if may(user, Right.SEE_ALL) or not stale.is_restricted else PlanDiff()
