"""Records the outcome of planning: a new version, an unchanged plan, or a failure."""

from runs.actions.change import Change
from runs.actions.versions import CheckedPlan, add_version, preview_or_review, to_review
from runs.engine.plans.status import StepStatus
from runs.models import Cause, EventKind, Origin, RunStatus, Version
from runs.state.events import is_revising_paused_run, latest
from runs.state.usage import Spend


def propose(c: Change, checked: CheckedPlan, planner: str) -> None:
    previous = c.run.version
    if previous and not checked.diff:
        c.record(EventKind.PLAN_UNCHANGED, {"version": previous.number}, explanation=checked.plan.explanation)
    else:
        add_version(c, checked, Origin.REVISION if previous else Origin.PLANNER, planner)
    if is_revising_paused_run(c.run):
        _back_to_pause(c)
    else:
        preview_or_review(c)


def _back_to_pause(c: Change) -> None:
    """The revision of a paused run has made no new version, so the approval of the old one still holds."""
    c.run.is_paused = True
    c.move(RunStatus.WAITING)


def mend(c: Change, checked: CheckedPlan, cause: Cause, planner: str, told: str | None) -> None:
    """Save the planner's new try at a plan that failed in its preview."""
    if not checked.diff:
        propose(c, checked, planner)
        return
    c.run.mends += 1
    add_replan(c, checked, cause, planner, told, c.run.mends)
    preview_or_review(c)


def add_replan(c: Change, checked: CheckedPlan, cause: Cause, planner: str, told: str | None, number: int) -> Version:
    began = latest(c.run, EventKind.RUN_REPLANNING)
    spend = Spend.of(c.run.calls.filter(step=None, started_at__gte=began.at if began else c.now))
    done = c.run.steps.filter(status__in=[StepStatus.SUCCEEDED, StepStatus.SKIPPED]).order_by("number")
    data = {
        "replan": number,
        "trigger": cause.trigger,
        "failed": cause.steps,
        "finished": list(done.values_list("number", flat=True)),
        "usage": spend.model_dump(),
    }
    content = {"error": cause.detail, "told": told, "explanation": checked.plan.explanation}
    return add_version(c, checked, Origin.REPLAN, planner, cause, data, **content)


def give_up(c: Change, error: str, *, has_question: bool = False) -> None:
    """Record that planning gave no plan. After a revision the old plan stands; with no plan the run fails."""
    if c.run.version is None:
        fail_run(c, error)
        return
    data = {"version": c.run.version.number} | ({"has_question": True} if has_question else {})
    c.record(EventKind.REVISION_FAILED, data, error=error)
    if is_revising_paused_run(c.run):
        _back_to_pause(c)
    else:
        to_review(c)


def fail_run(c: Change, error: str) -> None:
    c.end(RunStatus.FAILED, error)
    c.record(EventKind.RUN_FAILED, error=c.run.error)
