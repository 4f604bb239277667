"""Model calls: reserved against the budgets of their run and their day, and recorded however they end."""

from enum import Enum, auto

from runs import installation, projects
from runs.actions import daily_budget
from runs.actions.change import Change
from runs.engine.llm.model import ModelError, ModelRequest, OverBudget, Reply, Usage
from runs.engine.llm.prices import Prices
from runs.engine.policy.schema import Policy
from runs.engine.values import JsonObject
from runs.models import Call, CallStatus, EventKind
from runs.state.usage import Spend


class HeldUp(Enum):
    """The budget in which other calls' reservations leave no room for now."""

    BY_RUN = auto()
    BY_DAY = auto()


def current_prices() -> Prices:
    try:
        return installation.prices()
    except ValueError as fault:
        raise ModelError(str(fault)) from None


def reserve(
    c: Change,
    step: int | None,
    key: str,
    model: str,
    request: ModelRequest,
    prices: Prices,
    alternative: int | None = None,
) -> Call | Reply | HeldUp:
    """Return the stored reply for this key, or a new call, or why the call has to wait.

    Raises OverBudget if the run's own budget does not cover the call, and Unavailable if today's does not.
    """
    if c.run.has_ended:
        raise ModelError("The run has ended.")
    stored = c.run.calls.filter(key=key, status=CallStatus.SUCCEEDED).first()
    if stored and stored.reply:
        return Reply.model_validate(stored.reply.value)
    policy_file = projects.policy_file(c.run.project)
    if policy_file.error:
        raise ModelError(policy_file.error)
    call = Call(
        run=c.run,
        step=step,
        alternative=alternative,
        key=key,
        model=model,
        status=CallStatus.STARTED,
        started_at=c.now,
        cost=prices.cost(model, request.worst_case, request.web_searches),
        reserved=prices.budgeted(model, request.worst_case, request.web_searches),
        **request.worst_case.model_dump(),
    )
    policy = policy_file.policy
    others = {each: _budgeted(each, prices, policy) for each in c.run.calls.all()}
    ended = [(each, amount) for each, amount in others.items() if each.status != CallStatus.STARTED]
    own = (call, call.reserved)
    if limit := _passed_limit([*ended, own], policy):
        c.run.is_over_budget = True
        c.record(EventKind.RUN_OVER_BUDGET, {"step": step, "limit": limit})
        message = f"The run's budget does not cover another model call: the policy allows {limit}."
        unpriced = {each.model for each, _ in [*ended, own] if prices.cost(each.model, Usage()) is None}
        if unpriced and "max_cost_usd" in limit:
            message += (
                f" No price is listed for {' or '.join(sorted(unpriced))}, so the highest known price was assumed."
                " To use the real one, add it to prices.toml in the data folder."
            )
        raise OverBudget(message)
    if _passed_limit([*others.items(), own], policy):
        return HeldUp.BY_RUN
    if not daily_budget.reserve(call):
        return HeldUp.BY_DAY
    call.save()
    c.record(EventKind.CALL_STARTED, _named(call), request=request.model_dump())
    return call


def _budgeted(call: Call, prices: Prices, policy: Policy) -> int:
    """What a call counts against the budget. The price assumed for an unpriced model is never stored or shown."""
    if call.cost is not None:
        return call.cost
    searches = 0
    if policy.network.web_search:
        # Only a reply says how many searches were made. Until there is one, the call may make one.
        searches = Reply.model_validate(call.reply.value).web_searches if call.reply else 1
    return prices.budgeted(call.model, Usage.model_validate(call, from_attributes=True), searches)


def _passed_limit(budgeted: list[tuple[Call, int]], policy: Policy) -> str | None:
    spend = Spend.of(call for call, _ in budgeted)
    if spend.calls > policy.max_model_calls:
        return f"{policy.max_model_calls:,} calls (max_model_calls)"
    if spend.tokens > policy.max_tokens:
        return f"{policy.max_tokens:,} tokens (max_tokens)"
    if sum(amount for _, amount in budgeted) > round(policy.max_cost_usd * 1_000_000):
        return f"${policy.max_cost_usd:g} (max_cost_usd)"
    return None


def _named(call: Call) -> JsonObject:
    return {"call": call.pk, "step": call.step, "model": call.model}


def _spent(call: Call) -> JsonObject:
    return _named(call) | {name: getattr(call, name) for name in Usage.model_fields} | {"cost_micro_usd": call.cost}


def settle(c: Change, call: Call, reply: Reply | None, prices: Prices, error: str | None, turned_away: int = 0) -> None:
    """Record how a call ended. `reply` is None if the service never took it. `turned_away` counts busy tries."""
    if not c.run.calls.filter(pk=call.pk, status=CallStatus.STARTED).exists():
        return  # A write whose answer was lost is repeated, and the day must not be charged twice.
    call.status = CallStatus.FAILED if error else CallStatus.SUCCEEDED
    call.cost = prices.cost(call.model, reply.usage, reply.web_searches) if reply else 0
    call.reply = c.keep(reply.model_dump()) if reply else None
    for name, tokens in reply.usage if reply else Usage():
        setattr(call, name, tokens)
    call.save()
    data = _spent(call) | ({"turned_away": turned_away} if turned_away else {})
    c.record(EventKind.CALL_FAILED if error else EventKind.CALL_SUCCEEDED, data, reply=call.reply, error=error or None)
    daily_budget.charge(call, prices.budgeted(call.model, reply.usage, reply.web_searches) if reply else 0)


def charge_lost(c: Change) -> None:
    """Mark a dead worker's calls as lost. Nobody knows what they used, so their reservations are charged."""
    for call in c.run.calls.filter(status=CallStatus.STARTED):
        call.status = CallStatus.LOST
        call.save(update_fields=["status"])
        c.record(EventKind.CALL_LOST, _spent(call))
        daily_budget.charge(call, call.reserved)
