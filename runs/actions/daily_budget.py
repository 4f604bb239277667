"""Keeping the day's totals, in the same transaction as the model call that changes them."""

from django.db.models import F

from runs.engine.llm.model import Unavailable
from runs.models import Call, DailySpend
from runs.state.limits import DailyBudget, day_of


def reserve(call: Call) -> bool:
    """Set the call's worst case aside. Returns False if there is room only once other calls have ended.

    Raises Unavailable if what has been spent leaves no room today. The day's row stays locked until the transaction
    ends, so calls from different runs and processes cannot count on the same money.
    """
    totals, _ = DailySpend.objects.select_for_update().get_or_create(day=day_of(call.started_at))
    budget = DailyBudget.of(totals)
    if reason := budget.shortfall(call.reserved):
        raise Unavailable(reason)
    if call.reserved and budget.reserved + call.reserved > budget.left:
        return False
    totals.reserved += call.reserved
    totals.save(update_fields=["reserved"])
    return True


def charge(call: Call, amount: int) -> None:
    """Replace the reservation of a call that has ended with what it cost."""
    DailySpend.objects.filter(day=day_of(call.started_at)).update(
        reserved=F("reserved") - call.reserved, spent=F("spent") + amount
    )
