"""What the executing worker writes."""

from dataclasses import dataclass, field
from datetime import datetime

from django.utils import timezone

from runs.actions.change import Change
from runs.actions.planning import fail_run
from runs.engine.schedule import Outlook, StepStatus
from runs.engine.values import Json, JsonObject
from runs.models import Attempt, Kind, RunStatus, Shown, Step

MAX_CRASHES = 3
_KINDS = {
    StepStatus.SUCCEEDED: Kind.STEP_SUCCEEDED,
    StepStatus.FAILED: Kind.STEP_FAILED,
    StepStatus.UNKNOWN: Kind.STEP_UNKNOWN,
    StepStatus.PENDING: Kind.STEP_INTERRUPTED,
    StepStatus.CANCELLED: Kind.STEP_CANCELLED,
}


@dataclass(frozen=True)
class Outcome:
    """How an attempt ended. PENDING means that it changed nothing and may run again."""

    status: StepStatus
    error: str | None = None
    output: Json = None
    has_output: bool = False
    is_cut: bool = False
    at: datetime = field(default_factory=timezone.now)


def _named(step: Step) -> JsonObject:
    return {"step": step.number, "attempt": step.attempt.number if step.attempt else 0}


def _new_attempt(c: Change, step: Step, shown: Shown, *, side_effect: bool) -> Attempt:
    number = step.attempt.number + 1 if step.attempt else 1
    return Attempt(step=step, number=number, side_effect=side_effect, call=c.keep(shown.model_dump()))


def ask_person(c: Change, step: Step, tool: str, shown: Shown, *, side_effect: bool) -> None:
    attempt = _new_attempt(c, step, shown, side_effect=side_effect)
    attempt.save()
    step.status, step.attempt = StepStatus.WAITING, attempt
    step.save()
    c.record(Kind.STEP_WAITING, _named(step) | {"tool": tool}, call=attempt.call)


def start(c: Change, step: Step, tool: str, shown: Shown, *, side_effect: bool) -> None:
    attempt = last = step.attempt
    # A confirmed attempt starts as itself. A later one with the same values keeps its confirmation.
    if attempt is None or attempt.started_at or not shown.reasons:
        attempt = _new_attempt(c, step, shown, side_effect=side_effect)
        attempt.confirmed_by_id = last.confirmed_by_id if last and shown.reasons else None
    attempt.started_at = c.now
    attempt.save()
    step.status, step.attempt, step.error = StepStatus.RUNNING, attempt, None
    step.save()
    c.record(Kind.STEP_STARTED, _named(step) | {"tool": tool, "side_effect": side_effect}, call=attempt.call)


def finish(c: Change, step: Step, outcome: Outcome) -> None:
    status = outcome.status
    if status is StepStatus.PENDING and c.run.has_ended:
        status = StepStatus.CANCELLED
    step.status, step.output_is_cut, step.sleeps_until = status, outcome.is_cut, None
    step.output = c.keep(outcome.output) if outcome.has_output else None
    step.error = c.keep(outcome.error) if outcome.error else None
    step.finished_at = None if status in (StepStatus.PENDING, StepStatus.UNKNOWN) else outcome.at
    step.save()
    c.record(_KINDS[status], _named(step), output=step.output, error=step.error)
    if status is StepStatus.SUCCEEDED:
        c.run.crashes = 0


def record_late(c: Change, step: Step, outcome: Outcome) -> None:
    """A side effect ended after its worker had lost the run. It informs the person who settles it, no more."""
    c.record(Kind.STEP_LATE, _named(step) | {"outcome": outcome.status}, output=outcome.output, error=outcome.error)


def recover(c: Change) -> None:
    """Settle the steps that a dead worker left running."""
    keeps_dying = c.run.crashes >= MAX_CRASHES and c.run.status == RunStatus.RUNNING
    running = c.run.steps.filter(status=StepStatus.RUNNING).select_related("attempt").order_by("number")
    if keeps_dying and not running:
        fail_run(c, f"Its worker died {c.run.crashes} times in a row between steps. The server's log may say why.")
    for step in running:
        if step.sleeps_until and not (keeps_dying or c.run.has_ended):
            continue
        if step.attempt and step.attempt.side_effect:
            outcome = Outcome(StepStatus.UNKNOWN, "The worker stopped while this step was under way.")
        elif keeps_dying:
            outcome = Outcome(StepStatus.UNKNOWN, f"The worker died {c.run.crashes} times in a row during this step.")
        else:
            outcome = Outcome(StepStatus.PENDING)
        finish(c, step, outcome)


def conclude(c: Change, outlook: Outlook) -> None:
    """Nothing is under way, and nothing can start."""
    if outlook is Outlook.NEEDS_PERSON:
        c.move(RunStatus.WAITING)
        c.record(Kind.RUN_WAITING)
    elif outlook is Outlook.FAILED:
        failed = c.run.steps.filter(status=StepStatus.FAILED).earliest("finished_at", "number")
        fail_run(c, f"Step {failed.number} failed. {failed.error.value if failed.error else ''}")
    elif outlook is Outlook.DONE:
        c.end(RunStatus.SUCCEEDED)
        c.record(Kind.RUN_SUCCEEDED)
