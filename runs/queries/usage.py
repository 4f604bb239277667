from collections.abc import Iterable
from dataclasses import dataclass

from runs import installation
from runs.engine.checks.planned import Call as PlannedCall
from runs.engine.llm.model import Usage
from runs.models import Call


class Spend(Usage):
    calls: int = 0
    cost_usd: float | None = 0.0  # None if any price is unknown

    @classmethod
    def of(cls, calls: Iterable[Call]) -> "Spend":
        calls = list(calls)
        costs = [call.cost for call in calls]
        return cls(
            calls=len(calls),
            cost_usd=None if None in costs else sum(filter(None, costs)) / 1_000_000,
            **{name: sum(getattr(call, name) for call in calls) for name in Usage.model_fields},
        )


@dataclass(frozen=True)
class Forecast:
    """The most model calls that a step can make, and what they are likely to cost."""

    calls: int
    cost_usd: float | None
    is_over: bool

    @classmethod
    def of(cls, call: PlannedCall) -> "Forecast | None":
        estimate, policy = call.tool.estimate(call.known), call.scope.policy
        if estimate is None or not estimate.most_calls:
            return None
        # Priced call by call, because a long prompt is dearer than several short ones.
        each = Usage(**{name: tokens // estimate.most_calls for name, tokens in estimate.likely})
        try:
            cost = installation.prices().cost(installation.model_name(estimate.role), each)
        except ValueError:
            cost = None  # a broken price table is reported by the first call
        dollars = None if cost is None else cost * estimate.most_calls / 1_000_000
        is_over = estimate.most_calls > policy.max_model_calls or (dollars or 0) > policy.max_cost_usd
        return cls(estimate.most_calls, dollars, is_over)
