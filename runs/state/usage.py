"""What model calls have cost, are likely to cost, and are waiting for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from runs import installation
from runs.engine.checks.planned import PlannedCall
from runs.engine.llm.model import Usage
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.tool import Estimate
from runs.models import Call, CallStatus, Progress


class Spend(Usage):
    calls: int = 0
    cost_usd: float | None = 0.0  # None if any price is unknown

    @classmethod
    def of(cls, calls: Iterable[Call]) -> "Spend":
        calls = [call for call in calls if not _was_never_taken(call)]
        costs = [call.cost for call in calls]
        return cls(
            calls=len(calls),
            cost_usd=None if None in costs else sum(filter(None, costs)) / 1_000_000,
            **{name: sum(getattr(call, name) for call in calls) for name in Usage.model_fields},
        )


def _was_never_taken(call: Call) -> bool:
    """Whether it ended before the service took it. Any other call that failed has a reply, if only an empty one."""
    return call.status == CallStatus.FAILED and call.reply_id is None


def waiting_key(step: int | None) -> int:
    """The `Progress.step` under which a step, or the planner, says that it waits for the model's service.

    These lie below the planner's own number, so that nothing which a model writes can pass for such a notice.
    """
    return Progress.PLANNER - (1 if step is None else 2 + step)


def waiting_notice(progress: Mapping[int, str], step: int | None) -> str:
    """Why a step, or the planner, waits for the model's service. Empty if it does not."""
    return progress.get(waiting_key(step), "")


@dataclass(frozen=True)
class Forecast:
    """The most model calls that a step can make, and what they are likely to cost."""

    calls: int
    cost_usd: float | None
    is_over: bool

    @classmethod
    def of(cls, call: PlannedCall) -> "Forecast | None":
        estimate, policy = call.tool.estimate(call.known), call.scope.policy
        return cls.of_estimate(estimate, policy, len(call.each_call)) if estimate and estimate.most_calls else None

    @classmethod
    def of_estimate(cls, estimate: Estimate, policy: Policy, times: int = 1) -> "Forecast":
        # The price is worked out for each call, because a long prompt costs more than several short ones.
        each = Usage(**{name: tokens // estimate.most_calls for name, tokens in estimate.likely})
        calls, model = estimate.most_calls * times, installation.model_name(estimate.role)
        has_too_many = calls > policy.max_model_calls
        try:
            prices = installation.prices()
        except ValueError:
            return cls(calls, None, has_too_many)  # a broken price table is reported by the first call
        cost = prices.cost(model, each)
        costs_too_much = prices.budgeted(model, each) * calls / 1_000_000 > policy.max_cost_usd
        return cls(calls, None if cost is None else cost * calls / 1_000_000, has_too_many or costs_too_much)

    def within(self, policy: Policy) -> "Forecast":
        """For work that stops at the run's budget, and keeps what it has by then."""
        cost = None if self.cost_usd is None else min(self.cost_usd, policy.max_cost_usd)
        return Forecast(min(self.calls, policy.max_model_calls), cost, False)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "price unknown"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${max(amount, 0.0001):.4f}"
