"""Whether a run can be reverted, and what a revert would leave in place."""

from runs import projects
from runs.audit.redaction import MARK
from runs.engine.plans.references import unescaped
from runs.engine.plans.schema import Plan
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.applying import moved_since
from runs.engine.toolkit.changes import ChangeSet
from runs.errors import Conflict
from runs.models import Attempt, EventKind, Run
from runs.models.payloads import StepData
from runs.state.events import events_of
from runs.state.stored_files import kept_hashes


def why_not_revert(run: Run, changes: ChangeSet) -> Conflict | None:
    """`changes` is what the run has applied."""

    def because(code: str, reason: str) -> Conflict:
        return Conflict(code, f"Run {run.pk} cannot be reverted. {reason}")

    if not run.has_ended or run.applying_to:
        return because("wrong_state", "It is not over yet. Cancel it, or let it end.")
    if has_lost_content(run, changes):
        return because("content_removed", "Files that it changed have been removed from the record.")
    if not changes.items:
        return because("no_changes", "No change to a file is kept for it.")
    if not run.is_workspace_served:
        return because("other_workspace", "It changed files in another workspace than the one that the server has now.")
    if not moved_since(projects.scope(run.project).workspace, changes):
        return because("already_reverted", "Every file that it changed is back as it was.")
    return None


def has_lost_content(run: Run, changes: ChangeSet) -> bool:
    """Whether `forget` has removed a file or a name that these changes need, or the run's changes altogether."""
    if not changes.items:
        return any(row.changes.value == MARK for row in run.applied.select_related("changes"))
    return any(MARK in path for path in changes.paths) or not changes.hashes <= kept_hashes(run.pk)


def lasting_effects(run: Run) -> list[Attempt]:
    """For each step that may have had an effect of which no change set is kept: its last attempt."""
    attempts = Attempt.objects.filter(step__run=run, side_effect=True, on_draft=False).select_related("step")
    # A restore adds attempts that never started here, for steps that may have run after the backup.
    supposed = {each.payload(StepData).step for each in events_of(run, EventKind.STEP_UNKNOWN)}
    ran = (
        each for each in attempts.order_by("step__number", "number") if each.started_at or each.step.number in supposed
    )
    # For a loop, that of an item which has succeeded, if one has.
    ordered = sorted(ran, key=lambda each: (each.step.number, each.step.status == StepStatus.SUCCEEDED))
    return list({each.step.number: each for each in ordered}.values())


def left_out_of(plan: Plan) -> list[str]:
    """The files that a revert's plan says to leave as they are."""
    given = (unescaped(step.args).get("leave_out") for step in plan.steps)
    return [path for paths in given if isinstance(paths, list) for path in paths if isinstance(path, str)]
