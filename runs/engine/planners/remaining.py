"""Fitting a planner's reply to what the run already has: its finished steps, or its earlier plan."""

from runs.engine.planners.brief import Brief
from runs.engine.planners.stable_ids import with_ids_of
from runs.engine.plans.history import History, join_remaining, renumbered
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan
from runs.engine.plans.unreadable import Unreadable
from runs.engine.toolkit.scope import Scope


def as_whole_plan(reply: Plan, brief: Brief, scope: Scope) -> tuple[Plan, dict[int, int]]:
    """A planner's reply as the run's whole plan, and the ids that its steps were given. Raises Unreadable."""
    if brief.previous is None:
        return reply, {}
    if not brief.request and brief.previous.left_out:
        # A planner that mends one failure easily forgets these. Only a person's edit or request takes one off the list.
        reply = read_plan(reply.data() | {"left_out": [*brief.previous.left_out, *reply.left_out]})
    if brief.history is None:
        return with_ids_of(brief.previous, reply) if brief.is_mend else (reply, {})
    if not reply.steps:
        raise Unreadable("It has no steps, though the task is not finished.")
    # New steps get the highest ids, so the default result is chosen now, by the reply's own order.
    reads = [step.id for step in reply.steps if not scope.has_side_effect(step.tool)]
    before = scope.result_step(brief.previous)
    plan, ids = join_remaining(brief.previous, brief.history, reply)
    result = plan.result
    if result is None and (before in ids.values() or (not reads and before in brief.history.finished)):
        result = before
    elif result is None and reads:
        result = ids[max(reads)]
    return read_plan(_with_result(plan, result, brief.previous, scope).data()), ids


def with_failed_steps_copied(previous: Plan, history: History, scope: Scope, explanation: str) -> Plan:
    """The same plan with a copy in place of each failed step, for a person to fix."""
    ids = {failed: history.next_id + index for index, failed in enumerate(sorted(history.failed))}
    # A skipped step may have depended on a failed one, and is locked as it is.
    steps = [step.data() if step.id in history.finished else renumbered(step, ids) for step in previous.steps]
    result = scope.result_step(previous)
    plan = Plan.model_validate({"steps": steps, "explanation": explanation, "left_out": [*previous.left_out] or None})
    return _with_result(plan, None if result is None else ids.get(result, result), previous, scope)


def _with_result(plan: Plan, result: int | None, previous: Plan, scope: Scope) -> Plan:
    """The plan with this result. A default result stays unset if it is still right, so the diff shows no change."""
    plain = plan.model_copy(update={"result": None})
    if previous.result is None and scope.result_step(plain) == result:
        return plain
    return plan.model_copy(update={"result": result})
