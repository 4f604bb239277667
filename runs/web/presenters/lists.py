"""The inbox and the run list."""

from dataclasses import dataclass, replace
from datetime import datetime

from django.db.models import Exists, OuterRef, Q, QuerySet

from runs import projects
from runs.access import Right, requester_sees_all, roles_of, visible_runs, with_right
from runs.engine.plans.gaps import Gap
from runs.engine.plans.status import StepStatus
from runs.engine.values import as_text
from runs.models import Event, EventKind, Origin, PreviewStatus, Project, Run, RunStatus, Step, User, Version
from runs.models.recurring import Firing
from runs.models.runs import OpenQuestion, RunQuerySet
from runs.state.approvals import Approvals, approvals_of, without_effect
from runs.state.groups import left_to_others, missing_by_run
from runs.state.outcomes import missing_from
from runs.state.run_state import title_of
from runs.state.workspaces import waits_for_its_workspace, why_it_waits
from runs.web.presenters.outside.inbox import has_no_call_for, why_calls_wait
from runs.web.presenters.paging import PAGE_SIZE

_TO_REVIEW: dict[str, str] = {Origin.REPLAN: "Review a replan", Origin.DRIFT: "Stale: review again"}


@dataclass(frozen=True)
class RunRow:
    id: int
    task: str
    title: str
    requester: str
    project: str
    status: RunStatus
    why: str
    tone: str
    created_at: datetime
    since: datetime
    expires_at: datetime | None
    replans: int
    is_external: bool
    awaits_start: bool
    outcome: str
    missing: list[Gap]
    awaited_groups: tuple[str, ...]
    # Only `rows_of` looks these up.
    approved_by: tuple[str, ...] = ()  # those who set any of its versions running
    other_approvals: str = ""


def _has_step(status: StepStatus) -> Exists:
    return Exists(Step.with_items.filter(run=OuterRef("pk"), status=status))


def _is_held() -> Q:
    return Q(
        status=RunStatus.RUNNING, pk__in=Step.objects.filter(status=StepStatus.RUNNING, is_held=True).values("run")
    )


def waiting_for(user: User) -> QuerySet[Run]:
    """The runs that wait for this person, oldest first. A requester sees their own that wait for someone else."""
    roles = roles_of(user)
    if not (taking_part := with_right(roles, Right.SUBMIT)):
        return Run.objects.none()
    visible = visible_runs(user).filter(project__in=taking_part)
    deciding = {each: projects.policy_of(each) for each in with_right(roles, Right.DECIDE)}
    asking = Step.with_items.filter(status__in=[StepStatus.WAITING, StepStatus.UNKNOWN]).values("run")
    needs_person = Q(status__in=[RunStatus.REVIEW, RunStatus.WAITING]) | Q(pk__in=asking) | _is_held()
    waiting = visible.filter(needs_person | waits_for_its_workspace())
    if needing_several := [each for each, policy in deciding.items() if policy.approvals > 1]:
        waiting = waiting.exclude(project__in=needing_several, status=RunStatus.REVIEW, version__approvals__user=user)
    if barring := [each for each, policy in deciding.items() if not policy.self_approval]:
        scheduled = Firing.objects.filter(run=OuterRef("pk"), run__saved_version__author=user)
        is_own_work = Q(requester=user) | Q(_edited_by(user)) | Q(Exists(scheduled))
        waiting = waiting.filter(~Q(project__in=barring) | _is_open_to_all() | ~is_own_work)
    if deciding and (elsewhere := left_to_others(user)):
        waiting = waiting.filter(~Q(project__in=list(deciding), pk__in=elsewhere) | _is_open_to_all())
    waiting = waiting.filter(_is_open_to_all() | Q(_has_step(StepStatus.WAITING)) | ~has_no_call_for(user, deciding))
    with_question = visible.filter(_has_question_for(user), status=RunStatus.WAITING)
    return (waiting.filter(open_question="") | with_question).order_by("status_since", "pk")


def _is_open_to_all() -> Q:
    """Someone who may not approve can still resume a run, steer a search, and say what became of a step."""
    return Q(is_paused=True) | _is_held() | Q(_has_step(StepStatus.UNKNOWN))


def _has_question_for(user: User) -> Q:
    """The planner's question waits for whoever gave it the task, and for operators while it is hidden from them."""
    is_hidden = Q(open_question=OpenQuestion.MAY_QUOTE) & ~requester_sees_all()
    return ~Q(open_question="") & (Q(requester=user) | is_hidden)


def _edited_by(user: User) -> Exists:
    """The condition of `access.own_work` as a query: this person has edited the plan since a version last ran."""
    between = {"at__gte": OuterRef("created_at"), "at__lt": OuterRef("run__version__created_at")}
    ran_since = Event.objects.filter(chain__run=OuterRef("run"), kind=EventKind.RUN_STARTED, **between)
    return Exists(Version.objects.filter(~Exists(ran_since), run=OuterRef("pk"), origin=Origin.HUMAN, author=user))


def find_runs(
    user: User, status: str = "", requester: str = "", outcome: str = "", project: Project | None = None
) -> RunQuerySet:
    runs = visible_runs(user).order_by("-pk")
    if project:
        runs = runs.filter(project=project)
    if status:
        runs = runs.filter(status=status)
    if outcome:
        runs = runs.filter(outcome=outcome)
    if requester:
        runs = runs.filter(requester__username=requester.replace("\0", ""))
    return runs


def rows(runs: QuerySet[Run], size: int = PAGE_SIZE) -> list[RunRow]:
    own = (
        "status",
        "status_since",
        "outcome",
        "created_at",
        "expires_at",
        "replans",
        "is_paused",
        "is_external",
        "open_question",
        "stored_workspace",
    )
    joined = ("task__body", "requester__username", "version__origin", "version__blocked", "project", "preview__status")
    runs = runs.select_related("project", "task", "requester", "version", "preview").only(*own, *joined)
    runs = runs.annotate(asks=_has_step(StepStatus.WAITING), in_doubt=_has_step(StepStatus.UNKNOWN), held=_is_held())
    listed = list(runs[:size])
    missing, to_decide = missing_from(listed), why_calls_wait(listed)
    waiting = [run.pk for run in listed if run.asks or run.status in (RunStatus.REVIEW, RunStatus.WAITING)]
    awaited = {run.pk: each.groups for run, each in missing_by_run(waiting).items()} if waiting else {}
    return [
        RunRow(
            run.pk,
            as_text(run.task.value),
            title_of(run),
            run.requester.username,
            run.project.name,
            RunStatus.WAITING if run.held else RunStatus(run.status),
            *_why(run, asks=run.asks, in_doubt=run.in_doubt, held=run.held, calls=to_decide.get(run.pk, "")),
            run.created_at,
            run.status_since,
            run.expires_at,
            run.replans,
            run.is_external,
            run.awaits_start,
            run.outcome,
            missing.get(run.pk, []),
            awaited.get(run.pk, ()),
        )
        for run in listed
    ]


def rows_of(ids: list[int]) -> list[RunRow]:
    found, approvals = rows(Run.objects.filter(pk__in=ids).order_by("-pk"), len(ids)), approvals_of(ids)
    return [_with_approvals(row, approvals[row.id]) for row in found]


def _with_approvals(row: RunRow, by_version: dict[int, Approvals]) -> RunRow:
    names = (name for approvals in by_version.values() for name in approvals.approved_by)
    return replace(row, approved_by=tuple(dict.fromkeys(names)), other_approvals=without_effect(by_version))


def _why(run: Run, *, asks: bool, in_doubt: bool, held: bool, calls: str) -> tuple[str, str]:
    if why_it_waits(run):
        return "Waits for its workspace", "grey"
    if calls:
        return calls, "amber"
    if in_doubt:
        return "Outcome unknown", "amber"
    if asks:
        return "Confirm a step", "amber"
    if run.open_question:
        return "Answer a question", "amber"
    if run.awaits_start:
        return "Waits to be started", "amber"
    if run.is_previewing:
        return "Being previewed", "accent"
    previewed = run.preview.status if run.preview and run.status == RunStatus.REVIEW else None
    if previewed == PreviewStatus.FAILED:
        return "The preview failed", "red"
    if previewed == PreviewStatus.READY and run.version and not run.version.blocked:
        return "Review the preview", "amber"
    if run.status == RunStatus.REVIEW and run.version:
        return (
            (f"{run.version.blocked} blocked", "red")
            if run.version.blocked
            else (_TO_REVIEW.get(run.version.origin, "Review the plan"), "amber")
        )
    if run.is_paused:
        return "Paused", "amber"
    if held:
        return "Search held", "amber"
    return "", ""
