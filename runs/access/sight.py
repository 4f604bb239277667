"""How much of a run is shown to someone who may see only what has been approved."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from runs import projects
from runs.access.roles import Right, may, visible_projects
from runs.engine.plans.diff import PlanDiff
from runs.errors import Stale
from runs.models import Event, EventKind, Origin, Run, User
from runs.models.kinds import NEW_VERSION
from runs.models.payloads import DisclosureData, NewVersionData, NoPlanData, PlanData, PreviewData, VersionData
from runs.models.sight import EVERYTHING, Sight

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
    if may(user, Right.SEE_ALL, run.project):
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
    if stale.restricted_in is None or stale.restricted_in in {
        each.pk for each in visible_projects(user, Right.SEE_ALL)
    }:
        return stale.diff
    return PlanDiff()
