"""Model calls: reserved against the budget before they are made, and recorded however they end."""

from runs import installation
from runs.actions.change import Change
from runs.engine.llm.model import ModelError, OverBudget, Reply, Request, Usage
from runs.engine.policy.schema import Policy
from runs.engine.values import JsonObject
from runs.models import Call, CallStatus, Kind, reads
from runs.queries.usage import Spend


def reserve(
    c: Change, step: int | None, key: str, model: str, request: Request, cost: int | None
) -> Call | Reply | None:
    """The stored reply for this key, or a new call, or None while only other calls' reservations are in the way."""
    if c.run.has_ended:
        raise ModelError("The run has ended.")
    stored = c.run.calls.filter(key=key, status=CallStatus.SUCCEEDED).first()
    if stored and stored.reply:
        return Reply.model_validate(stored.reply.value)
    policy_file = installation.policy_file()
    if policy_file.error:
        raise ModelError(policy_file.error)
    call = Call(
        run=c.run,
        step=step,
        key=key,
        model=model,
        status=CallStatus.STARTED,
        started_at=c.now,
        cost=cost,
        **request.worst_case.model_dump(),
    )
    calls = [*c.run.calls.all(), call]
    if limit := _passed_limit(
        [each for each in calls if each is call or each.status != CallStatus.STARTED], policy_file.policy
    ):
        c.run.is_over_budget = True
        c.record(Kind.RUN_OVER_BUDGET, {"step": step, "limit": limit})
        raise OverBudget(f"The run's budget does not cover another model call: the policy allows {limit}.")
    if _passed_limit(calls, policy_file.policy):
        return None
    call.save()
    c.record(Kind.CALL_STARTED, _named(call), request=request.model_dump())
    return call


def _passed_limit(calls: list[Call], policy: Policy) -> str | None:
    spend = Spend.of(calls)
    if spend.calls > policy.max_model_calls:
        return f"{policy.max_model_calls:,} calls (max_model_calls)"
    if spend.tokens > policy.max_tokens:
        return f"{policy.max_tokens:,} tokens (max_tokens)"
    if sum(call.cost or 0 for call in calls) > round(policy.max_cost_usd * 1_000_000):
        return f"${policy.max_cost_usd:g} (max_cost_usd)"
    return None


def _named(call: Call) -> JsonObject:
    return {"call": call.pk, "step": call.step, "model": call.model}


def _spent(call: Call) -> JsonObject:
    return _named(call) | {name: getattr(call, name) for name in Usage.model_fields} | {"cost_micro_usd": call.cost}


def settle(c: Change, call: Call, reply: Reply, cost: int | None, error: str | None) -> None:
    call.status, call.cost = CallStatus.FAILED if error else CallStatus.SUCCEEDED, cost
    call.reply = c.keep(reply.model_dump())
    for name, tokens in reply.usage:
        setattr(call, name, tokens)
    call.save()
    c.record(Kind.CALL_FAILED if error else Kind.CALL_SUCCEEDED, _spent(call), reply=call.reply, error=error or None)


def charge_lost(c: Change) -> None:
    """Nobody knows what a dead worker's calls used, so their reservations stand."""
    for call in reads.calls_under_way(c.run.pk):
        call.status = CallStatus.LOST
        call.save(update_fields=["status"])
        c.record(Kind.CALL_LOST, _spent(call))
