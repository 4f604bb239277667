"""Records the outcome of planning: a new version, an unchanged plan, or a failure."""

from runs.actions.change import Change
from runs.actions.versions import CheckedPlan, add_version, to_review
from runs.models import EventKind, Origin, RunStatus


def propose(c: Change, checked: CheckedPlan, planner: str) -> None:
    previous = c.run.version
    if previous and not checked.diff:
        c.record(EventKind.PLAN_UNCHANGED, {"version": previous.number}, explanation=checked.plan.explanation)
    else:
        add_version(c, checked, Origin.REVISION if previous else Origin.PLANNER, planner)
    to_review(c)


def give_up(c: Change, error: str) -> None:
    """Record that planning failed. After a revision the old plan returns to review; with no plan the run fails."""
    if c.run.version:
        c.record(EventKind.REVISION_FAILED, {"version": c.run.version.number}, error=error)
        to_review(c)
    else:
        fail_run(c, error)


def fail_run(c: Change, error: str) -> None:
    c.end(RunStatus.FAILED, error)
    c.record(EventKind.RUN_FAILED, error=c.run.error)
