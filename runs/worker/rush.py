"""SQLite has one writer at a time. When many people act at once they go first, and new runs and the index wait."""

from datetime import datetime, timedelta

from django.db import connection
from django.utils import timezone

from runs.audit.ledger import Actor
from runs.models import Event, Run, RunStatus

RUNS, MOMENT = 8, timedelta(seconds=0.25)
LONGEST = timedelta(seconds=5)


def should_give_way() -> bool:
    """Only at the start of a rush, so that one without end starves nothing."""
    now = timezone.now()
    return connection.vendor == "sqlite" and _was_rush(now) and not _was_rush(now - LONGEST)


def should_hold_jobs() -> bool:
    """Not while a run that has begun needs a worker again, as after a long `wait`, a confirmation or a crash."""
    at_work = [RunStatus.RUNNING, RunStatus.PLANNING]
    woken = Run.objects.filter(status__in=at_work, wakes__gt=0, steps__attempt__isnull=False)
    return should_give_way() and not woken.exists()


def _was_rush(at: datetime) -> bool:
    by_people = Event.objects.filter(at__range=(at - MOMENT, at)).exclude(actor=Actor.SYSTEM_NAME)
    return len(set(by_people.values_list("chain", flat=True))) >= RUNS
