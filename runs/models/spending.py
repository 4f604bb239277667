from django.db import models


class DailySpend(models.Model):
    """What the model calls of all runs have taken from one day's budget, in micro-dollars.

    It is a running total, so that checking the budget costs the same however many calls the day has had. A call
    belongs to the day (UTC) on which it started.
    """

    day = models.DateField(primary_key=True)
    spent = models.PositiveBigIntegerField(default=0)  # by the calls that have ended
    reserved = models.PositiveBigIntegerField(default=0)  # the worst cases of the calls that are under way
