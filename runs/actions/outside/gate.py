"""The one rule that decides on each call of an outside agent. It is applied again for as long as a call is pending."""

from dataclasses import replace
from datetime import timedelta

from django.utils.text import get_text_list

from runs.access import missing_approvals
from runs.actions import steps
from runs.actions.change import Change
from runs.actions.outside.grant_records import grant_plan
from runs.actions.versions import withdraw_confirmations
from runs.engine.checks.departures import Comparison, Departure
from runs.engine.checks.findings import Finding, groups_in
from runs.engine.checks.outside import CheckedCall
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Effect
from runs.engine.values import JsonObject
from runs.models import (
    Basis,
    CallApproval,
    CallState,
    Cause,
    EventKind,
    OutsideCall,
    ResolvedCall,
    Run,
    Step,
)
from runs.state.grants import covering_grant
from runs.state.history import approved_by_groups, overrides_of
from runs.state.outside_calls import (
    call_approvals,
    call_overrides,
    compare_with_plan,
    holds_side_effects,
    repeated_unknown,
    why_ended,
)
from runs.state.pause import current_pause
from runs.state.plan_documents import approved_document

_CAN_RUN_AGAIN = (StepStatus.PENDING, StepStatus.FAILED, StepStatus.UNKNOWN)


def judge(c: Change, call: OutsideCall, checked: CheckedCall) -> None:
    """Decide on a new or pending call, and save it. The first case that fits decides."""
    run, compared = c.run, compare_with_plan(c.run, checked)
    call.due_at = None
    if reason := _why_denied(run, checked):
        deny(c, call, Basis.POLICY, reason)
    elif call.step is not None and compared.statuses.get(call.step) is StepStatus.SKIPPED:
        deny(c, call, Basis.PERSON, f"A person skipped step {call.step}, so do not make this call.")
    elif checked.has_side_effect and holds_side_effects(run):
        _hold(c, call, compared)
    elif (number := _approved_step(run, call, compared)) is not None:
        _take_as_step(c, call, compared, number)
    elif not (checked.has_side_effect or checked.needs_person):
        _allow(c, call, compared, Basis.POLICY)
    elif approvals := _enough_approvals(run, call, checked):
        call.decided_by = [each.user.username for each in approvals]
        _allow(c, call, compared, Basis.PERSON, _what_people_said(approvals))
        if checked.call.tool.plan_argument:
            grant_plan(c, call, checked, [each.user for each in approvals])
    elif (grant := covering_grant(run, call, checked)) and compared.equal_step([StepStatus.UNKNOWN]) is None:
        call.grant = grant
        _allow(c, call, compared, Basis.GRANT, grant=grant.pk)
    elif call.state != CallState.DEPARTED:
        _depart(c, call, compared)
    call.save()


def _why_denied(run: Run, checked: CheckedCall) -> str:
    if run.has_ended:
        return why_ended(run)
    if pause := current_pause():
        return pause.denial
    return " ".join(each.message for each in checked.report.findings if each.effect is Effect.DENY)


def deny(c: Change, call: OutsideCall, basis: Basis, message: str) -> None:
    leave_step(c, call)
    call.state, call.basis, call.message, call.decided_at = CallState.DENIED, basis, c.keep(message), c.now
    call.due_at = None
    c.record(EventKind.OUTSIDE_DENIED, call.named | {"basis": basis}, asked=call.asked, text=call.message)


def leave_step(c: Change, call: OutsideCall) -> None:
    """Give up the step that a pending call waited on, so that another call can be that step."""
    if call.step is not None and call.attempt_id:
        withdraw_confirmations(c, only=call.attempt_id)
    call.step = call.attempt = None


def _hold(c: Change, call: OutsideCall, compared: Comparison) -> None:
    """People can still decide on a call that has come before them. It then goes on when the run does."""
    status = None if call.step is None else compared.statuses.get(call.step)
    # It keeps a step that was confirmed for it, so that refusing or editing it withdraws that confirmation.
    if status not in (StepStatus.WAITING, StepStatus.PENDING):
        call.step = call.attempt = None
    if call.state not in (CallState.HELD, CallState.DEPARTED) and status is not StepStatus.WAITING:
        call.state = CallState.HELD
        c.record(EventKind.OUTSIDE_HELD, call.named, asked=call.asked)


def _approved_step(run: Run, call: OutsideCall, compared: Comparison) -> int | None:
    """The step that this call is, if it may run now and the policy has found nothing new against it."""
    is_its_own = call.attempt is not None and call.attempt.step.attempt_id == call.attempt_id
    waits = is_its_own and call.step is not None and compared.statuses.get(call.step) is StepStatus.WAITING
    number = call.step if waits else compared.ready_step
    if number is not None and run.version and (unlisted := compared.checked.report.having(Effect.OVERRIDE)):
        overridden = overrides_of(run.version)
        return number if all(each.model_copy(update={"step": number}) in overridden for each in unlisted) else None
    return number


def _take_as_step(c: Change, call: OutsideCall, compared: Comparison, number: int) -> None:
    row = c.run.steps.select_related("attempt").get(number=number)
    to_confirm = [*compared.checked.report.having(Effect.CONFIRM), *compared.late_findings(number)]
    to_confirm += _unseen_by_groups(c.run, compared.checked, number)
    intent = _intent(c.run, compared.checked, tuple(dict.fromkeys(each.message for each in to_confirm)))
    if not to_confirm or _is_confirmed(row, intent):
        _start_step(c, call, row, intent)
        _allow(c, call, compared, Basis.PLAN)
    elif row.status != StepStatus.WAITING:
        steps.ask_person(c, row, intent)
        call.state, call.step, call.attempt = CallState.TO_CONFIRM, number, row.attempt
        c.record(EventKind.OUTSIDE_HELD, call.named, asked=call.asked)


def _unseen_by_groups(run: Run, checked: CheckedCall, number: int) -> list[Finding]:
    """The findings that ask for a group which has not approved this step with the plan."""
    if not (run.version and (asking := checked.report.having(Effect.APPROVAL))):
        return []
    approved = approved_by_groups(run.version)
    return [each for each in asking if not approved.covers(each.model_copy(update={"step": number}))]


def _is_confirmed(row: Step, intent: steps.Intent) -> bool:
    last = row.attempt
    if last is None or last.confirmed_by_id is None or last.is_withdrawn or last.started_at:
        return False
    return last.resolved.args == intent.resolved.args and set(intent.resolved.groups) <= set(last.resolved.groups)


def _intent(run: Run, checked: CheckedCall, reasons: tuple[str, ...] = ()) -> steps.Intent:
    assert run.version is not None
    resolved = ResolvedCall(args=checked.args, reasons=reasons, groups=tuple(groups_in(checked.report.all)))
    return steps.Intent(run.version.number, checked.tool, resolved, checked.has_side_effect, on_draft=False)


def _start_step(c: Change, call: OutsideCall, row: Step, intent: steps.Intent) -> None:
    steps.start(c, row, intent)
    call.step, call.attempt = row.number, row.attempt


def _allow(c: Change, call: OutsideCall, compared: Comparison, basis: Basis, message: str = "", **data: int) -> None:
    checked = compared.checked
    if basis is not Basis.PLAN:
        leave_step(c, call)
        # A side effect that is a step, though out of turn, uses that step up. Otherwise it could be made twice.
        if checked.has_side_effect and (number := compared.equal_step(_CAN_RUN_AGAIN)) is not None:
            _start_step(c, call, c.run.steps.get(number=number), _intent(c.run, checked))
    if call.hash != call.first_hash:
        message = f"A person changed the arguments, and the call runs with theirs. {message}".strip()
    call.state, call.basis, call.decided_at = CallState.ALLOWED, basis, c.now
    call.message = c.keep(message) if message else None
    call.due_at = c.now + timedelta(minutes=checked.scope.policy.result_expires_minutes)
    c.record(EventKind.OUTSIDE_ALLOWED, call.named | {"basis": basis} | data, asked=call.asked, text=call.message)


def _enough_approvals(run: Run, call: OutsideCall, checked: CheckedCall) -> list[CallApproval]:
    """The approvals that allow a departure, or none while it needs more. This notes the groups that it awaits."""
    approvals = call_approvals(run, call, checked.scope.policy)
    is_blocked = not call_overrides(run, approvals).issuperset(checked.report.having(Effect.OVERRIDE))
    missing = missing_approvals(checked.scope.policy, checked.report.all, (each.user for each in approvals))
    call.awaited_groups = list(missing.groups)
    return [] if is_blocked or missing else approvals


def _what_people_said(approvals: list[CallApproval]) -> str:
    allowed = f"{get_text_list([each.user.username for each in approvals], 'and')} allowed it."
    return " ".join([allowed, *(f"{each.user.username}: {each.comment.value}" for each in approvals if each.comment)])


def _depart(c: Change, call: OutsideCall, compared: Comparison) -> None:
    leave_step(c, call)
    departure, run, approved = compared.departure(), c.run, approved_document(c.run)
    if call.plan_argument:
        call.state = CallState.DEPARTED
        c.record(EventKind.DOCUMENT_PROPOSED, call.named | {"revision": call.revision}, asked=call.asked)
        if approved is None:
            return  # it waits as a departure does, but there is no plan that it could depart from
        departure = Departure.of_new_document(call.tool, approved.args, call.args)
    elif approved and run.version is None:
        departure = replace(departure, reason="The approved plan does not cover it.")
    reasons = [departure.reason]
    if earlier := repeated_unknown(call):
        reasons.append(f"Call {earlier.number} was the same, and nobody knows whether it had its effect.")
    resembles = () if departure.step is None else (departure.step,)
    call.state, call.diff = CallState.DEPARTED, c.keep(departure.diff.model_dump())
    call.cause = c.keep(Cause(trigger="departed", steps=resembles, detail=" ".join(reasons)).model_dump())
    run.replans += 1
    data: JsonObject = {"plan_version": run.version.number if run.version else None, "resembles": departure.step}
    findings = [each.model_dump() for each in compared.checked.report.findings]
    content = {"asked": call.asked, "cause": call.cause, "diff": call.diff, "findings": findings}
    c.record(EventKind.PLAN_DEPARTED, call.named | data, **content)
