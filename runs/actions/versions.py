"""Making a version of a run's plan, and starting the run on one."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from runs import errors, masking
from runs.actions.change import Change
from runs.actions.drafting import begin_preview_if_started
from runs.engine.checks.findings import Finding, groups_in
from runs.engine.checks.plan import check_plan, fewest_model_calls
from runs.engine.checks.planned import PlannedCall
from runs.engine.checks.tools import fingerprints
from runs.engine.marks import WITHHELD
from runs.engine.plans import unreadable
from runs.engine.plans.diff import PlanDiff, diff_plans, mark_reversals
from runs.engine.plans.history import History
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.values import Json, JsonObject, storable
from runs.models import Cause, EventKind, Origin, PreviewStatus, Run, RunStatus, Step, User, Version
from runs.state.history import diff_of

_KINDS = {
    Origin.HUMAN: EventKind.PLAN_EDITED,
    Origin.REPLAN: EventKind.PLAN_REPLANNED,
    Origin.DRIFT: EventKind.PLAN_DRIFTED,
}


@dataclass(frozen=True)
class CheckedPlan:
    """A plan that is read and checked. That touches the disk, so it is done before the run is locked."""

    plan: Plan
    plan_hash: str
    diff: PlanDiff | None  # from the version that it is to follow, if there is one
    findings: list[Finding]
    files: dict[str, str]
    uses_model: bool
    scope: Scope  # the one in which it was checked

    @classmethod
    def of(
        cls, source: Json, scope: Scope, history: History | None = None, previous: Plan | None = None
    ) -> "CheckedPlan":
        try:
            # Masked first, so that the hash is that of the plan which is stored.
            plan = read_plan(source)
            if (masked := storable(data := plan.data(), partial(masking.mask, mark=WITHHELD))) != data:
                plan = read_plan(masked)
        except unreadable.PlanTooLarge as error:
            raise errors.TooLarge("plan_too_large", str(error)) from None
        except unreadable.Unreadable as error:
            raise errors.Refusal("unreadable_plan", str(error)) from None
        history, scope = history or History(), scope.with_paths_cached()
        if contradiction := history.contradiction(plan):
            raise errors.Conflict("locked_step", contradiction)
        calls = PlannedCall.all_planned(plan.steps, scope)
        paths = {path for call in calls for path in call.files(Access.READ, Access.WRITE)}
        # What a finished step read keeps its old fingerprint, or a new version would hide that it has changed.
        files = {path: scope.workspace.state(path) for path in sorted(paths)} | dict(history.files)
        diff = None if previous is None else diff_plans(previous, plan)
        findings = check_plan(plan, scope, history).findings
        return cls(plan, plan.hash, diff, findings, files, fewest_model_calls(calls) > 0, scope)


def new_version(c: Change, checked: CheckedPlan, origin: Origin, planner: str = "") -> Version:
    """It is not saved yet, and belongs to no run."""
    return Version(
        number=0,
        source=c.keep(checked.plan.data()),
        plan_hash=checked.plan_hash,
        origin=origin,
        author=None if origin is Origin.DRIFT else c.actor.user,
        planner=planner,
        findings=c.keep([finding.model_dump() for finding in checked.findings]),
        blocked=len({finding.step for finding in checked.findings if finding.blocks}),
        groups=groups_in(checked.findings),
        files=c.keep(checked.files),
        created_at=c.now,
    )


def add_version(
    c: Change,
    checked: CheckedPlan,
    origin: Origin,
    planner: str = "",
    cause: Cause | None = None,
    data: JsonObject | None = None,
    **content: Json,
) -> Version:
    run, previous = c.run, c.run.version
    if previous:
        withdraw_confirmations(c)
        c.stop_preview(even_if_ready=origin is Origin.DRIFT and run.has_unapplied_preview())
        run.preview = None
    version = new_version(c, checked, origin, planner)
    version.run, version.number = run, previous.number + 1 if previous else 1
    version.diff = c.keep(_with_reversals(run, checked.diff, origin).model_dump()) if previous else None
    version.cause = c.keep(cause.model_dump()) if cause else None
    version.save()
    run.version = version
    named = {"version": version.number, "origin": origin, "planner": planner or None, "plan_hash": version.plan_hash}
    c.record(
        _KINDS.get(origin, EventKind.PLAN_PROPOSED) if previous else EventKind.PLAN_PROPOSED,
        named | (data or {}),
        plan=version.source,
        findings=version.findings,
        files=version.files,
        diff=version.diff,
        cause=version.cause,
        **content,
    )
    return version


def _with_reversals(run: Run, diff: PlanDiff | None, origin: Origin) -> PlanDiff:
    assert diff is not None, "a plan that follows a version must be checked with that version's plan"
    if origin is Origin.HUMAN:
        return diff
    edited = run.versions.filter(origin=Origin.HUMAN).select_related("diff", "author").order_by("number")
    return mark_reversals(diff, [(each.by, diff_of(each)) for each in edited if each.diff])


def withdraw_confirmations(c: Change, only: int | None = None) -> None:
    """Withdraw the confirmations that are open or unused, or only that of the attempt with this id."""
    rows = c.run.steps.filter(status__in=[StepStatus.WAITING, StepStatus.PENDING]).select_related("attempt")
    for step in rows.filter(attempt=only) if only else rows:
        if step.attempt and not step.attempt.started_at and not step.attempt.is_withdrawn:
            step.attempt.is_withdrawn, step.status = True, StepStatus.PENDING
            step.attempt.save(update_fields=["is_withdrawn"])
            step.save(update_fields=["status"])
            c.record(EventKind.STEP_WITHDRAWN, {"step": step.number, "attempt": step.attempt.number})


def preview_or_review(c: Change) -> None:
    """Put the newest version up for review. A run that is being planned gets there when its preview has ended."""
    if c.run.preview is None or c.run.preview.status == PreviewStatus.STALE:
        begin_preview_if_started(c)
    if not (c.run.is_previewing and c.run.status == RunStatus.PLANNING):
        to_review(c)


def to_review(c: Change) -> None:
    c.move(RunStatus.REVIEW)
    c.run.is_paused = False
    c.set_expiry()


def wait_for_start(c: Change) -> None:
    """Hold a task with no plan until someone who may lets the planner look at files for it."""
    c.run.may_look = False
    c.move(RunStatus.WAITING)
    c.set_expiry()
    c.record(EventKind.RUN_WAITING)


def approved_data(version: Version, preview_hash: str) -> JsonObject:
    """How events name what is approved."""
    named = {"version": version.number, "plan_hash": version.plan_hash}
    return named | {"preview_hash": preview_hash} if preview_hash else named


def groups_data(asked: Collection[str], user: User | None, awaited: Collection[str]) -> JsonObject:
    """How events name the groups for which this person approves or confirms, and those that have yet to."""
    own = [group for group in asked if user and group in user.groups]
    return {"for_groups": own, "awaited_groups": list(awaited)} if asked else {}


def set_running(c: Change, version: Version, scope: Scope, preview_hash: str = "") -> None:
    """The version has all the approvals that it needs. `scope` is the one in which it was checked for the last."""
    approved = approved_data(version, preview_hash)
    version.approvals.exclude(preview_hash=preview_hash).delete()  # their overrides were for something else
    if not preview_hash:
        c.stop_preview()
        c.run.preview = None
    if not (c.run.execute or c.run.is_external):
        c.end(RunStatus.APPROVED)
        c.record(EventKind.RUN_APPROVED, approved)
        return
    _prepare_step_rows(c, version.plan)
    c.move(RunStatus.RUNNING)
    c.run.is_over_budget, c.run.crashes, c.run.mends = False, 0, 0
    c.record(EventKind.RUN_STARTED, approved, tools=fingerprints(version.plan.steps, scope) or None)
    c.wake()


def _prepare_step_rows(c: Change, plan: Plan) -> None:
    """Give each step of the plan a row, and drop or cancel the pending rows of steps that have left it."""
    rows = {step.number: step for step in c.run.steps.order_by("number")}
    for step in (step for step in rows.values() if step.status == StepStatus.PENDING):
        if step.number in plan.by_id:
            step.retries = 0
            step.save(update_fields=["retries"])
        elif step.attempt_id is None:
            step.delete()
        else:
            c.cancel(step)
    Step.objects.bulk_create(Step(run=c.run, number=number) for number in plan.by_id if number not in rows)
