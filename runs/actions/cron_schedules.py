"""What people do with schedules."""

from datetime import datetime

from django.db.models import Max
from django.utils import timezone

from runs.access import require_change, require_saving
from runs.actions.change import system_change
from runs.actions.guards import typed_text
from runs.audit.ledger import Ledger, Person
from runs.engine.cron import BadTimes, Times
from runs.errors import Conflict, Refusal
from runs.models import EventKind, Project, SavedPlan, Schedule
from runs.models.recurring import Work
from runs.state.cron_schedules import get_schedule
from runs.state.saved_plans import filled_version, get_saved_plan, require_no_secret


def read_times(cron: str, zone: str) -> Times:
    try:
        return Times.read(cron, zone, timezone.now())
    except BadTimes as error:
        raise Refusal("invalid_times", str(error)) from None


def add_schedule(person: Person, place: SavedPlan | Project, work: Work, cron: str, zone: str) -> Schedule:
    """Schedule a saved plan with the work's inputs, or in a project the work's task."""
    saved, project = (place, place.project) if isinstance(place, SavedPlan) else (None, place)
    require_saving(person.user, project)
    times, work = read_times(cron, zone), _checked(work, saved)
    with system_change(person) as ledger:
        if saved:
            get_saved_plan(person.user, saved.pk)  # it may have been removed meanwhile
        schedule = Schedule(project=project, saved_plan=saved, next_at=next(times.after(ledger.now)))
        _save(ledger, person, schedule, work, times)
    return schedule


def edit_schedule(person: Person, schedule_id: int, work: Work, cron: str, zone: str) -> None:
    """From now on this person asks for its runs, so that nobody can have their own words run in another's name."""
    found = get_schedule(person.user, schedule_id)
    require_change(person.user, found)
    times, work = read_times(cron, zone), _checked(work, found.saved_plan)
    with system_change(person) as ledger:
        schedule = _locked(person, schedule_id)
        if times != schedule.times and not schedule.is_paused:
            schedule.next_at = _first_time(schedule, times, ledger.now)
        _save(ledger, person, schedule, work, times)


def _checked(work: Work, saved: SavedPlan | None) -> Work:
    if work.task if saved else work.inputs:
        raise Refusal("invalid_request", "A schedule starts a saved plan with `inputs`, or a `task`, but not both.")
    if saved:
        return Work(inputs=filled_version(saved.version, work.inputs, timezone.now().date())[0])
    require_no_secret({"task": work.task}, "The task")
    return Work(task=typed_text(work.task, "task", required=True))


def _save(ledger: Ledger, person: Person, schedule: Schedule, work: Work, times: Times) -> None:
    schedule.owner, schedule.source = person.user, ledger.keep(work.model_dump())
    schedule.cron, schedule.zone = times.cron, times.zone
    schedule.save()
    data = {"saved_plan": schedule.saved_plan_id, "cron": times.cron, "zone": times.zone}
    ledger.record(EventKind.SCHEDULE_SAVED, schedule.named | data, work=schedule.source)


def _locked(person: Person, schedule_id: int) -> Schedule:
    """A firing moves `next_at` without the system chain's lock."""
    require_change(person.user, get_schedule(person.user, schedule_id))
    return Schedule.objects.select_for_update(no_key=True).get(pk=schedule_id)


def _first_time(schedule: Schedule, times: Times, now: datetime) -> datetime | None:
    """The server's clock may have been set back to before a time that has fired."""
    last = schedule.firings.aggregate(last=Max("due_at", default=now))["last"]
    return next(times.after(max(now, last)), None)


def pause_schedule(person: Person, schedule_id: int) -> None:
    with system_change(person) as ledger:
        if (schedule := _locked(person, schedule_id)).is_paused:
            raise Conflict("wrong_state", f"Schedule {schedule_id} is already paused.")
        record_pause(ledger, schedule)


def record_pause(ledger: Ledger, schedule: Schedule) -> None:
    schedule.next_at = None
    schedule.save(update_fields=["next_at"])
    ledger.record(EventKind.SCHEDULE_PAUSED, schedule.named)


def resume_schedule(person: Person, schedule_id: int) -> None:
    """It goes on with its next time. Those that came while it was paused do not count as missed."""
    with system_change(person) as ledger:
        if not (schedule := _locked(person, schedule_id)).is_paused:
            raise Conflict("wrong_state", f"Schedule {schedule_id} is not paused.")
        schedule.next_at = _first_time(schedule, schedule.times, ledger.now)
        schedule.save(update_fields=["next_at"])
        ledger.record(EventKind.SCHEDULE_RESUMED, schedule.named)


def remove_schedule(person: Person, schedule_id: int) -> None:
    with system_change(person) as ledger:
        schedule = _locked(person, schedule_id)
        schedule.next_at, schedule.is_removed = None, True
        schedule.save(update_fields=["next_at", "is_removed"])
        ledger.record(EventKind.SCHEDULE_REMOVED, schedule.named)
