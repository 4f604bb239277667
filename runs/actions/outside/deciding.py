"""What people do with a call that waits for them. To end the whole run, they cancel it."""

from runs.access import Right, missing_approvals, require
from runs.actions import decisions
from runs.actions.change import Change, change
from runs.actions.guards import findings_to_override, typed_text
from runs.actions.outside.gate import deny, judge, leave_step
from runs.actions.outside.granting import release_covered
from runs.actions.outside.requests import as_asked, checked_request, external_run
from runs.actions.versions import groups_data
from runs.audit.ledger import Person
from runs.engine.checks.departures import diff_arguments
from runs.engine.checks.findings import groups_in
from runs.engine.checks.outside import CheckedCall
from runs.engine.grants.plan_lists import PlanLists
from runs.engine.values import JsonObject
from runs.errors import Conflict, Forbidden, Refusal
from runs.models import Basis, CallApproval, CallState, EventKind, OutsideCall, Run
from runs.state.outside_calls import call_approvals, call_overrides, call_with_key, check_for_run, why_barred, why_ended
from runs.state.plan_documents import sent_back


def refuse_call(person: Person, run_id: int, key: str, comment: str = "", seen: int | None = None) -> None:
    """The comment goes to the model. The run goes on."""
    require(person.user, Right.DECIDE, external_run(person, run_id))
    said = typed_text(comment, "comment")
    with change(run_id, person) as c:
        call = _pending_call(c.run, key, seen)
        refused = f"{person.name} refused this call{f': {said}' if said else '.'}"
        deny(c, call, Basis.PERSON, sent_back(c.run, call, person.name, said) if call.plan_argument else refused)
        call.decided_by = [person.name]
        call.save()
    if call.plan_argument:  # the earlier grants count again
        release_covered(c.run)


def allow_call(
    person: Person,
    run_id: int,
    key: str,
    args: JsonObject | None = None,
    comment: str = "",
    override: str = "",
    seen: int | None = None,
) -> None:
    """Approve the call, with other arguments if any are given. `seen` is the revision that the person looked at.

    If the policy bars people from approving their own work, an edit is saved and waits for someone else.
    """
    run = external_run(person, run_id)
    require(person.user, Right.DECIDE, run)
    as_found = _pending_call(run, key, seen)
    checked = checked_request(run, as_found.tool, as_found.args if args is None else args)
    is_edit, tool = checked.hash != as_found.hash, checked.call.tool
    _require_grantable(checked)
    if as_found.state == CallState.TO_CONFIRM and as_found.attempt and as_found.step is not None and not is_edit:
        decisions.confirm_together(person, run_id, {as_found.step: as_found.attempt.number}, comment)
        return
    with change(run_id, person) as c:
        call, policy = _pending_call(c.run, key, as_found.revision), checked.scope.policy
        if call.state == CallState.HELD:
            raise Conflict("wrong_state", f"Call {call.number} waits for its run. Approve or resume the run first.")
        if is_edit:
            _edit(c, call, checked)
        if is_edit and not policy.self_approval:
            _require_not_denied(person, c.run, checked)
        elif reason := why_barred(person.user, c.run, call, policy):
            raise Forbidden("self_approval", reason)
        else:
            _approve(c, person, call, checked, typed_text(comment, "comment"), typed_text(override, "reason"))
        judge(c, call, checked)
    if tool.plan_argument and not call.is_pending:  # its grants may cover calls that wait
        release_covered(c.run)


def edit_call(person: Person, run_id: int, key: str, args: JsonObject, seen: int | None = None) -> None:
    """Give a call other arguments, without approving it."""
    run = external_run(person, run_id)
    require(person.user, Right.DECIDE, run)
    as_found = _pending_call(run, key, seen)
    checked = checked_request(run, as_found.tool, args)
    _require_grantable(checked)
    _require_not_denied(person, run, checked)
    with change(run_id, person) as c:
        call = _pending_call(c.run, key, as_found.revision)
        if checked.hash != call.hash:
            _edit(c, call, checked)
            judge(c, call, checked)


def _require_not_denied(person: Person, run: Run, checked: CheckedCall) -> None:
    """For an edit that is only saved. Any override is left to whoever allows the call."""
    findings_to_override(person, run, checked.report, set(checked.report.all), "", "call")


def _require_grantable(checked: CheckedCall) -> None:
    tool = checked.call.tool
    if tool.plan_argument and (faults := PlanLists.of(checked.args, tool, checked.scope).faults):
        raise Refusal("invalid_pattern", f"{faults[0]} Change it or take it out, then allow the plan.")


def _pending_call(run: Run, key: str, seen: int | None) -> OutsideCall:
    call = call_with_key(run, key)
    if run.has_ended:
        raise Conflict("wrong_state", why_ended(run))
    if not call.is_pending:
        decided = "refused" if call.state == CallState.DENIED else "allowed"
        raise Conflict("wrong_state", f"Call {call.number} has been {decided} already, so nothing was done.")
    if seen is not None and seen != call.revision:
        raise Conflict("stale_call", f"Call {call.number} has been edited since you looked. See its new arguments.")
    return call


def _edit(c: Change, call: OutsideCall, checked: CheckedCall) -> None:
    diff = diff_arguments(call.tool, call.args, checked.args)
    leave_step(c, call)
    call.approvals.all().delete()
    is_same_file = (
        call.old_text is not None and check_for_run(c.run, call.tool, call.args).edited_file == checked.edited_file
    )
    call.asked = c.keep(as_asked(checked, call.old_text if is_same_file else None))
    call.hash, call.effect_hash, call.revision = checked.hash, checked.effect_hash, call.revision + 1
    c.record(EventKind.OUTSIDE_EDITED, call.named, asked=call.asked, diff=diff.model_dump())


def _approve(c: Change, person: Person, call: OutsideCall, checked: CheckedCall, comment: str, reason: str) -> None:
    policy = checked.scope.policy
    given = call_approvals(c.run, call, policy)
    overridden = findings_to_override(person, c.run, checked.report, call_overrides(c.run, given), reason, "call")
    approvers = [each.user.username for each in given]
    missing = missing_approvals(policy, checked.report.all, [*(each.user for each in given), person.user])
    if person.name in approvers and not overridden and missing:
        raise Conflict("already_approved", f"You have allowed this call. It needs {missing.from_others}.")
    waived = c.keep([each.model_dump() for each in overridden]) if overridden else None
    said = c.keep(comment) if comment else None
    kept = {"comment": said} | ({"overridden": waived} if waived else {})
    CallApproval.objects.update_or_create(call=call, user=person.user, defaults=kept)
    c.record(
        EventKind.OUTSIDE_APPROVED,
        call.named
        | {
            "approvers": list(dict.fromkeys([*approvers, person.name])),
            "needed": policy.approvals,
            "policy_hash": checked.scope.policy_file.hash,
            **groups_data(groups_in(checked.report.all), person.user, missing.groups),
        },
        asked=call.asked,
        findings=[each.model_dump() for each in checked.report.findings],
        comment=said,
        override=reason if overridden else None,
        overridden=waived,
    )
