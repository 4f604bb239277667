"""Firing schedules. Any number of processes may do this at once.

A time is taken by moving the schedule's `next_at` on and adding its `Firing`, in the transaction that makes its run or
records why there is none. So a process that dies has done all of that or nothing.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice, takewhile

from django.db import Error, IntegrityError
from django.utils import timezone

from runs import projects
from runs.actions.change import system_change
from runs.actions.saved_plans import submit_saved
from runs.actions.submitting import Provenance, submit
from runs.audit.ledger import SYSTEM, Person, timestamp
from runs.errors import Refusal
from runs.models import EventKind, Firing, Schedule
from runs.models.runs import LIVE
from runs.state.cron_schedules import inputs_now
from runs.state.pause import are_all_paused

logger = logging.getLogger("agentui")

# A time that is noticed later than this is missed. It is long enough for a restart.
GRACE = timedelta(minutes=5)
_MOST_AT_ONCE = 10_000  # times of one schedule, after a long standstill


class _Taken(Exception):
    """Another process has taken this time, or a person has changed the schedule."""


def fire_schedules() -> None:
    due = Schedule.objects.filter(next_at__lte=timezone.now(), project__is_archived=False)
    for schedule_id in list(due.order_by("next_at").values_list("pk", flat=True)):
        projects.every_project()  # so that their secrets are masked
        if schedule := due.select_related("project", "owner", "source").filter(pk=schedule_id).first():
            # A broken record takes no event, and must not hold up the other schedules.
            with suppress(_Taken, Refusal):
                fire(schedule, timezone.now())


def fire(schedule: Schedule, now: datetime) -> None:
    """Deal with the times that have come. Only the last of them can start a run."""
    assert schedule.next_at is not None
    later = takewhile(lambda time: time <= now, islice(schedule.times.after(schedule.next_at), _MOST_AT_ONCE))
    times = [schedule.next_at, *later]
    if missed := times if now - times[-1] > GRACE else times[:-1]:
        _pass_over(schedule, missed, "No worker got to it in time.")
    if missed != times and (reason := _why_not_now(schedule) or _start(schedule, times[-1])):
        _pass_over(schedule, times[-1:], reason)


def _why_not_now(schedule: Schedule) -> str | None:
    if are_all_paused():  # a run that waited instead would be made up, however late the pause ends
        return "All runs were paused."
    last = schedule.firings.exclude(run=None).select_related("run").order_by("due_at").last()
    if last and last.run and last.run.status in LIVE:
        return f"Run {last.run.pk}, its last one, was still open."
    return None


def _start(schedule: Schedule, time: datetime) -> str | None:
    """Returns why no run could be submitted, if none could."""
    person = Person(schedule.owner, "schedule")
    provenance = Provenance(
        {"schedule": schedule.pk, "due_at": timestamp(time)}, on_created=lambda c: _take(schedule, time, run=c.run)
    )
    try:
        if schedule.saved_plan:
            day = schedule.times.local(time).date()
            submit_saved(person, schedule.saved_plan, inputs_now(schedule), day, provenance)
        else:
            submit(person, schedule.work.task, project=schedule.project, preview=True, provenance=provenance)
    except Refusal as refusal:
        return f"It could not be submitted for {person.name}. {refusal.message}"
    except (_Taken, Error):
        raise
    except Exception as error:
        logger.exception("Schedule %s broke.", schedule.pk)
        return f"Submitting it broke unexpectedly ({type(error).__name__}). The server's log has the details."
    return None


def _pass_over(schedule: Schedule, times: Sequence[datetime], reason: str) -> None:
    with system_change(SYSTEM) as ledger:
        kept = ledger.keep(reason)
        _take(schedule, times[-1], count=len(times), reason=kept)
        data = {"first": timestamp(times[0]), "last": timestamp(times[-1]), "count": len(times)}
        ledger.record(EventKind.SCHEDULE_MISSED, schedule.named | data, error=kept)


def _take(schedule: Schedule, time: datetime, **outcome: object) -> None:
    """Raises _Taken, which undoes the transaction."""
    following = next(schedule.times.after(time), None)
    as_read = Schedule.objects.filter(pk=schedule.pk, next_at=schedule.next_at, source=schedule.source_id)
    if not as_read.update(next_at=following):
        raise _Taken
    try:
        Firing.objects.create(schedule=schedule, due_at=time, **outcome)
    except IntegrityError:
        raise _Taken from None
    schedule.next_at = following
