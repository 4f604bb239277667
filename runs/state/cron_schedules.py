"""Finding schedules, and what they will do next."""

from datetime import datetime
from itertools import islice

from django.db.models import QuerySet

from runs.access import visible_schedules
from runs.engine.values import JsonObject, shorten
from runs.errors import NotFound
from runs.models import Firing, Schedule, User

NEXT_TIMES = 5
_LONGEST_TITLE = 140


def schedules_of(user: User) -> QuerySet[Schedule]:
    return visible_schedules(user).select_related("project", "owner", "source", "saved_plan__name").order_by("pk")


def get_schedule(user: User, schedule_id: int) -> Schedule:
    if (found := schedules_of(user).filter(pk=schedule_id).first()) is None:
        raise NotFound("not_found", f"There is no schedule {schedule_id}, or you may not see it.")
    return found


def title_of(schedule: Schedule) -> str:
    return shorten(schedule.saved_plan.name.value if schedule.saved_plan else schedule.work.task, _LONGEST_TITLE)


def inputs_now(schedule: Schedule) -> JsonObject:
    """Its inputs, without those that an edit has since taken out of its saved plan."""
    declared = {each.name for each in schedule.saved_plan.version.document.inputs} if schedule.saved_plan else set()
    return {name: value for name, value in schedule.work.inputs.items() if name in declared}


def next_times(schedule: Schedule) -> list[datetime]:
    """In its own time zone. There are none while it is paused, or its project is archived."""
    if schedule.next_at is None or schedule.project.is_archived:
        return []
    later = islice(schedule.times.after(schedule.next_at), NEXT_TIMES - 1)
    return [schedule.times.local(each) for each in (schedule.next_at, *later)]


def latest_firings(schedule: Schedule, count: int = 30) -> list[Firing]:
    return list(schedule.firings.select_related("run", "reason").order_by("-due_at")[:count])
