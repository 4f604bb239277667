"""What became of the calls that were allowed, and the end of an external run."""

from runs.actions import steps
from runs.actions.change import Change, change
from runs.actions.guards import wrong_state
from runs.actions.outside.asking import judge_again
from runs.actions.outside.gate import deny
from runs.actions.outside.requests import own_external_run, require_shallow
from runs.audit.ledger import SYSTEM, Person
from runs.engine.plans.status import StepStatus
from runs.engine.values import Json, bounded, dumps, storable
from runs.errors import Conflict
from runs.masking import mask
from runs.models import Basis, CallState, EventKind, OutsideCall, Run, RunStatus, Step
from runs.models.outside import PENDING
from runs.state.outside_calls import call_with_key
from runs.state.run_state import value_of

_WITHDRAWN = "The agent stopped waiting for this call, and did not make it."
_NO_RESULT = "The agent was allowed this call, and has reported no result."


def _kept(value: Json, name: str) -> tuple[Json, bool]:
    require_shallow(value, name)
    return bounded(storable(value, mask))


def report_result(person: Person, run_id: int, key: str, output: Json = None, error: str | None = None) -> None:
    """A late result is taken too, even after the run has ended. The same one can be sent again."""
    own_external_run(person, run_id)
    (output, is_cut), (error, _) = _kept(output, "output"), _kept(error, "error")
    error = "It failed, and the agent gave no reason." if error == "" else error
    with change(run_id, person) as c:
        call = call_with_key(c.run, key)
        if call.state in (CallState.SUCCEEDED, CallState.FAILED):
            if dumps([value_of(call.output), value_of(call.error)]) == dumps([output, error]):
                return
            raise Conflict("already_reported", f"Call {call.number} has another result already.")
        if call.state not in (CallState.ALLOWED, CallState.UNKNOWN):
            raise Conflict("not_allowed", f"Call {call.number} has not been allowed, so it can have no result.")
        has_output = error is None or output is not None
        call.state = CallState.FAILED if error else CallState.SUCCEEDED
        call.output, call.error = c.keep(output) if has_output else None, c.keep(error) if error else None
        call.ended_at, call.due_at = c.now, None
        call.save()
        kind = EventKind.OUTSIDE_FAILED if error else EventKind.OUTSIDE_SUCCEEDED
        c.record(kind, call.named, asked=call.asked, output=call.output, error=call.error)
        if row := _open_step(c.run, call):
            status = StepStatus.FAILED if error else StepStatus.SUCCEEDED
            steps.finish(c, row, steps.Outcome(status, error, call.output, has_output, is_cut))
            c.wake()


def withdraw_call(person: Person, run_id: int, key: str) -> None:
    """The agent has stopped waiting, and will not make the call. If it was allowed meanwhile, it counts as failed."""
    own_external_run(person, run_id)
    with change(run_id, person) as c:
        call = call_with_key(c.run, key)
        if call.is_pending and not c.run.has_ended:
            deny(c, call, Basis.AGENT, _WITHDRAWN)
            call.save()
    if call.state in (CallState.ALLOWED, CallState.UNKNOWN):
        report_result(person, run_id, key, error=_WITHDRAWN)


def _open_step(run: Run, call: OutsideCall) -> Step | None:
    """The step that the call is, unless a person has settled or changed it since, or a later call has taken it."""
    row = run.steps.select_related("attempt").filter(attempt=call.attempt_id).first() if call.attempt_id else None
    if row and row.attempt and run.version and row.status == StepStatus.PENDING:
        return row if row.attempt.version == run.version.number else None
    return row if row and row.status in (StepStatus.RUNNING, StepStatus.UNKNOWN) else None


def _give_up_on_result(c: Change, call: OutsideCall) -> None:
    call.state, call.due_at = CallState.UNKNOWN, None
    call.save(update_fields=["state", "due_at"])
    c.record(EventKind.OUTSIDE_UNKNOWN, call.named, asked=call.asked)
    if (row := _open_step(c.run, call)) and row.status == StepStatus.RUNNING:
        in_doubt = steps.Outcome(StepStatus.UNKNOWN, _NO_RESULT)
        steps.finish(c, row, in_doubt if call.side_effect else steps.Outcome(StepStatus.PENDING))


def close_calls(c: Change, reason: str) -> None:
    """Deny the pending calls, and wait no longer for any result."""
    calls = c.run.outside_calls.filter(state__in=(*PENDING, CallState.ALLOWED))
    for call in calls.select_related("asked").order_by("number"):
        if call.is_pending:
            deny(c, call, Basis.POLICY, reason)
            call.save()
        else:
            _give_up_on_result(c, call)


def look_at_due_calls(run_id: int) -> None:
    """For the reaper: give up on overdue results, and judge again the pending calls of a run that has changed."""
    with change(run_id, SYSTEM) as c:
        due = list(c.run.outside_calls.filter(due_at__lte=c.now).select_related("asked").order_by("number"))
        for call in (call for call in due if call.state == CallState.ALLOWED):
            _give_up_on_result(c, call)
    if pending := [call for call in due if call.is_pending]:
        judge_again(c.run, pending)


def finish_run(person: Person, run_id: int, result: Json = None, error: str | None = None) -> None:
    """End the run at its agent's word. With a plan that was never approved, it has not succeeded but is cancelled."""
    own_external_run(person, run_id)
    (result, _), (error, _) = _kept(result, "result"), _kept(error, "error")
    with change(run_id, person) as c:
        run = c.run
        if run.has_ended:
            raise wrong_state(run, "finished")
        close_calls(c, "The agent finished its run before this call was decided.")
        run.reported_result = None if result is None else c.keep(result)
        if error is not None:
            c.end(RunStatus.FAILED, error or "The agent gave no reason.")
            c.record(EventKind.RUN_FAILED, error=run.error, output=run.reported_result)
        elif run.status in (RunStatus.REVIEW, RunStatus.PLANNING):
            c.end(RunStatus.CANCELLED)
            c.record(EventKind.RUN_CANCELLED, output=run.reported_result)
        else:
            steps.succeed(c, output=run.reported_result)
