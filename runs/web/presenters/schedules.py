"""A scheduling problem as tables, and its answer as a calendar."""

from dataclasses import dataclass

from runs.engine.trees.problems import stated_problem
from runs.engine.trees.problems.schedule import Schedule
from runs.engine.values import Json, JsonObject
from runs.state.run_state import RunState
from runs.state.timetables import Booking, Timetable

_DAYS_ACROSS = 7


def is_schedule(problem: Json) -> bool:
    return isinstance(problem, dict) and problem.get("kind") == "schedule"


def tables(problem: Json) -> JsonObject | None:
    """None if the problem fits no tables."""
    if problem.get("meetings") == []:
        return {"is_empty": True}
    if not isinstance(schedule := stated_problem({"problem": problem}), Schedule):
        return None
    spec = schedule.spec
    busy = [(person, "busy", periods) for person, periods in spec.busy.items() if periods]
    return {"spec": spec, "people": busy + [(person, "free", periods) for person, periods in spec.free.items()]}


@dataclass(frozen=True)
class Week:
    days: list[str]
    hours: list[tuple[str, list[list[Booking]]]]  # for each hour and each day, the meetings that start in it


def calendar(state: RunState, number: int) -> JsonObject | None:
    if (timetable := Timetable.of(state, number)) is None:
        return None
    days, dates = timetable.spec.days, timetable.dates
    weeks = (_week(days[n : n + _DAYS_ACROSS], timetable.bookings) for n in range(0, len(days), _DAYS_ACROSS))
    return {
        "timetable": timetable,
        "weeks": [week for week in weeks if week.hours],
        "dates": list(dates.items()),
        "has_dates": all(dates.values()),
    }


def _week(days: list[str], bookings: list[Booking]) -> Week:
    def starting(day: str, hour: str) -> list[Booking]:
        return [each for each in bookings if (each.day, each.start[:2]) == (day, hour)]

    hours = sorted({each.start[:2] for each in bookings if each.day in days})
    return Week(days, [(f"{hour}:00", [starting(day, hour) for day in days]) for hour in hours])
