"""The two limits that hold for the whole installation: each person's unfinished runs, and all spending in a day."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from django.conf import settings
from django.utils import timezone

from runs import installation
from runs.engine.llm.model import Usage
from runs.engine.values import counted
from runs.errors import LimitReached
from runs.models import DailySpend, User
from runs.models.runs import LIVE
from runs.state.usage import dollars

# A call is made only if its worst case fits, so the budget is never spent to the last cent. It counts as used up when
# it no longer covers this, which is about the worst case of a planner's call.
_PLANNING_CALL = Usage(input_tokens=50_000, output_tokens=16_000)


def unfinished_runs(user: User) -> int:
    return user.runs.filter(status__in=LIVE).count()


def require_room_for_run(user: User) -> None:
    count, most = unfinished_runs(user), settings.AGENTUI.max_unfinished_runs
    if count >= most:
        raise LimitReached(
            "too_many_runs",
            f"You have {counted(count, 'unfinished run')}, and one person may have {most:,}, so this one was not "
            "submitted. Wait for some of them to end, or cancel those that you no longer need.",
        )


def day_of(moment: datetime) -> date:
    return moment.astimezone(UTC).date()


@dataclass(frozen=True)
class DailyBudget:
    """One day's budget for the model calls of all runs. Amounts are in micro-dollars."""

    day: date
    limit: int
    spent: int
    reserved: int

    @classmethod
    def of(cls, totals: DailySpend) -> "DailyBudget":
        return cls(totals.day, round(settings.AGENTUI.daily_budget_usd * 1_000_000), totals.spent, totals.reserved)

    @classmethod
    def today(cls) -> "DailyBudget":
        day = day_of(timezone.now())
        return cls.of(DailySpend.objects.filter(day=day).first() or DailySpend(day=day))

    @property
    def left(self) -> int:
        """Reservations are not taken off, because most of each comes back when its call ends."""
        return max(self.limit - self.spent, 0)

    @property
    def renews_at(self) -> datetime:
        return datetime.combine(self.day + timedelta(days=1), time(), UTC)

    @property
    def summary(self) -> str:
        held = f", and {_dollars(self.reserved)} is reserved for calls under way" if self.reserved else ""
        return f"{_dollars(self.spent)} of {_dollars(self.limit)} is spent today{held}"

    @property
    def allowance(self) -> str:
        return f"{_dollars(self.limit)} may be spent in a day"

    def shortfall(self, worst_case: int) -> str | None:
        """Why a call that may cost this much cannot be made today, or None if it can."""
        if worst_case <= self.left:
            return None
        return (
            f"Today's budget for the model does not cover another call. All runs together may spend "
            f"{_dollars(self.limit)} a day; {_dollars(self.left)} is left, and a call can cost {_dollars(worst_case)}. "
            f"The budget starts again at 00:00 UTC on {self.renews_at.date().isoformat()}, and whoever runs the "
            "server can raise it before then."
        )

    def why_used_up(self) -> str | None:
        """Why no new work that needs a model is accepted, or None if it is."""
        if not installation.has_model():
            return None
        try:
            prices = installation.prices()
        except ValueError:
            return None  # The first call reports a price table that cannot be read.
        return self.shortfall(prices.budgeted(installation.model_name("planner"), _PLANNING_CALL))


def require_daily_budget() -> None:
    """Refuse new work that needs a model, if today's budget is used up."""
    budget = DailyBudget.today()
    if reason := budget.why_used_up():
        raise LimitReached("daily_budget_spent", reason, ends_at=budget.renews_at)


def _dollars(micro_dollars: int) -> str:
    return dollars(micro_dollars / 1_000_000)
