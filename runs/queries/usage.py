from collections.abc import Iterable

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
