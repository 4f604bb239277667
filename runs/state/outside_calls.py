"""The calls of an external run as they stand: their answers, their approvals, and their place beside the plan."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from django.conf import settings
from pydantic import BaseModel, Field

from runs import projects
from runs.access import Right, may, own_work
from runs.engine.checks.departures import Comparison
from runs.engine.checks.findings import Finding
from runs.engine.checks.outside import CheckedCall
from runs.engine.plans.diff import FieldChange, PlanDiff
from runs.engine.plans.schema import Plan
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Policy
from runs.engine.values import JsonObject
from runs.errors import NotFound
from runs.models import CallApproval, CallState, EventKind, OutsideCall, Run, RunStatus, User
from runs.models.payloads import OutsideCallData
from runs.state.events import entries, events_of, if_kept
from runs.state.run_state import findings_in, value_of

_USED = "This call has been made and reported. For another call, use another key."
_OVERDUE = "This call was allowed, but no result came in time. To make it now, ask again with another key."


class Answer(BaseModel, frozen=True):
    """What the agent is told."""

    decision: Literal["allow", "deny", "pending"]
    args: JsonObject = Field(description="With `allow`, make the call with these: a person may have edited them.")
    message: str = Field(description="For the model: why it was denied, or what people said. Or where it waits.")

    @classmethod
    def of(cls, run: Run, call: OutsideCall) -> "Answer":
        if run.has_ended and call.state != CallState.DENIED:
            return cls(decision="deny", args=call.args, message=why_ended(run))
        if call.is_pending:
            waits_for = "the run to go on" if call.state == CallState.HELD else "a person"
            page = f"{settings.AGENTUI.public_url}/runs/{run.pk}"
            return cls(decision="pending", args=call.args, message=f"It waits for {waits_for}: {page}")
        if call.state == CallState.ALLOWED:
            return cls(decision="allow", args=call.args, message=value_of(call.message) or "")
        why = {CallState.DENIED: value_of(call.message), CallState.UNKNOWN: _OVERDUE}
        return cls(decision="deny", args=call.args, message=why.get(CallState(call.state), _USED))


def why_ended(run: Run) -> str:
    return f"Run {run.pk} has ended ({run.status}), so it allows no more calls."


def call_with_key(run: Run, key: str) -> OutsideCall:
    call = run.outside_calls.select_related("asked").filter(key=key).first() if key.isprintable() else None
    if call is None:
        raise NotFound("not_found", f"Run {run.pk} has no call with this key.")
    return call


def call_numbered(run: Run, number: int) -> OutsideCall:
    if (call := run.outside_calls.select_related("asked").filter(number=number).first()) is None:
        raise NotFound("not_found", f"Run {run.pk} has no call {number}.")
    return call


def check_for_run(run: Run, tool: str, args: JsonObject) -> CheckedCall:
    """The call as today's policy sees it."""
    return CheckedCall.of(tool, args, projects.outside_scope(run))


def holds_side_effects(run: Run) -> bool:
    return run.is_paused or run.status in (RunStatus.REVIEW, RunStatus.PLANNING)


def has_approved_plan(run: Run) -> bool:
    """Whether the newest version is the one that a live run follows."""
    return run.version_id is not None and run.status in (RunStatus.RUNNING, RunStatus.WAITING)


def compare_with_plan(run: Run, checked: CheckedCall) -> Comparison:
    if not has_approved_plan(run):
        return Comparison(checked, Plan(), {}, {})
    plan = run.plan
    statuses = {number: StepStatus(status) for number, status in run.steps.values_list("number", "status")}
    sources = {number for step in plan.steps for number in step.sources}
    giving = run.steps.filter(number__in=sources, status=StepStatus.SUCCEEDED, output_is_cut=False)
    outputs = {row.number: row.output.value for row in giving.select_related("output") if row.output}
    return Comparison(checked, plan, statuses, outputs)


def repeated_unknown(call: OutsideCall) -> OutsideCall | None:
    """The last call like this one that was allowed, if nobody knows whether it had its effect."""
    made = OutsideCall.objects.filter(run=call.run_id, effect_hash=call.effect_hash, decided_at__isnull=False)
    last = made.exclude(state=CallState.DENIED).order_by("pk").last() if call.side_effect else None
    return last if last and last.state == CallState.UNKNOWN else None


@dataclass(frozen=True)
class CallEdit:
    by: str
    at: datetime
    changes: tuple[FieldChange, ...]


def edits_of(run: Run) -> dict[int, list[CallEdit]]:
    """By the call's number, oldest first. The first made revision 2."""
    by_call = defaultdict(list)
    for entry in entries(events_of(run, EventKind.OUTSIDE_EDITED), only=("diff",)):
        diff = if_kept(PlanDiff, entry.data["diff"]) or PlanDiff()
        changes = tuple(field for step in diff.steps for field in step.fields)
        by_call[entry.payload(OutsideCallData).call].append(CallEdit(entry.actor, entry.at, changes))
    return by_call


def args_at(run: Run, call: OutsideCall, revision: int) -> JsonObject:
    """The arguments that the call had at this revision, found by taking back the later edits."""
    args = dict(call.args)
    for edit in reversed(edits_of(run)[call.number][max(revision - 1, 0) :] if revision < call.revision else []):
        for change in edit.changes:
            args[name := change.field.removeprefix("args.")] = change.before
            if change.kind == "added":
                del args[name]
    return args


def why_barred(user: User, run: Run, call: OutsideCall, policy: Policy) -> str | None:
    """Why `self_approval = false` keeps this person from allowing the call, if it does."""
    if call.revision > 1 and not policy.self_approval:
        edits = events_of(run, EventKind.OUTSIDE_EDITED).filter(actor=user.username)
        if any(edit.payload(OutsideCallData).call == call.number for edit in edits):
            return "You edited this call, and the policy wants someone else to decide on it."
    return own_work(user, run, policy)


def call_approvals(run: Run, call: OutsideCall, policy: Policy) -> list[CallApproval]:
    """The approvals of a departure, by people who could still give them."""
    given = call.approvals.select_related("user", "overridden", "comment").order_by("pk") if call.pk else ()
    return [
        each
        for each in given
        if may(each.user, Right.DECIDE, run.project) and not why_barred(each.user, run, call, policy)
    ]


def call_overrides(run: Run, approvals: list[CallApproval]) -> set[Finding]:
    """The findings that were overridden, by people who could still do so."""
    by_admins = (each for each in approvals if may(each.user, Right.OVERRIDE, run.project))
    return {found for each in by_admins for found in findings_in(each.overridden)}
