"""A scheduling problem as tables, and its answer as a calendar."""

from dataclasses import dataclass

from pydantic import ValidationError

from runs.engine.trees.problems.schedule_spec import ScheduleSpec
from runs.engine.trees.problems.times import minutes_of
from runs.engine.values import Json, JsonObject

_HOUR, _LEFT, _TOP, _WIDTH = 44, 48, 26, 760


def is_schedule(problem: Json) -> bool:
    return isinstance(problem, dict) and problem.get("kind") == "schedule"


def _as_searched(problem: JsonObject) -> ScheduleSpec | None:
    """The problem as the search saw it, or None if it is malformed, as after some of its content was removed."""
    try:
        return ScheduleSpec.model_validate(problem).tidied()
    except ValidationError:
        return None


def tables(problem: JsonObject) -> JsonObject | None:
    if (spec := _as_searched(problem)) is None:
        return None
    busy = [(person, "busy", periods) for person, periods in spec.busy.items() if periods]
    return {"spec": spec, "people": busy + [(person, "free", periods) for person, periods in spec.free.items()]}


@dataclass(frozen=True)
class Box:
    x: int
    y: int
    width: int
    height: int
    label: str
    note: str = ""


@dataclass(frozen=True)
class Calendar:
    height: int
    days: tuple[Box, ...]
    hours: tuple[Box, ...]
    meetings: tuple[Box, ...]
    spec: ScheduleSpec | None


def calendar(problem: JsonObject, answer: Json) -> Calendar | None:
    if not isinstance(answer, list) or not answer:
        return None
    spec = _as_searched(problem)
    days = list(dict.fromkeys([*(spec.days if spec else ()), *(each["day"] for each in answer)]))
    first = min(minutes_of(each["start"]) for each in answer) // 60
    last = -(-max(minutes_of(each["end"]) for each in answer) // 60)
    column = (_WIDTH - _LEFT) // len(days)

    def y(minutes: int) -> int:
        return _TOP + (minutes - 60 * first) * _HOUR * 2 // 60

    boxes = []
    for index, day in enumerate(days):
        lanes = _lanes([each for each in answer if each["day"] == day])
        for lane, meetings in enumerate(lanes):
            width = column // len(lanes)
            for each in meetings:
                top, bottom = y(minutes_of(each["start"])), y(minutes_of(each["end"]))
                x, note = _LEFT + index * column + lane * width + 2, f"{each['start']} to {each['end']}"
                boxes.append(Box(x, top + 1, width - 4, bottom - top - 2, each["name"], note))
    return Calendar(
        height=y(60 * last) + 8,
        days=tuple(Box(_LEFT + index * column + 6, 16, column, 0, day) for index, day in enumerate(days)),
        hours=tuple(Box(_LEFT, y(60 * hour), _WIDTH, 0, f"{hour:02}:00") for hour in range(first, last + 1)),
        meetings=tuple(boxes),
        spec=spec,
    )


def _lanes(meetings: list[JsonObject]) -> list[list[JsonObject]]:
    """Meetings of different people can overlap, and then stand side by side."""
    lanes: list[list[JsonObject]] = []
    for meeting in sorted(meetings, key=lambda each: minutes_of(each["start"])):
        free = next((lane for lane in lanes if minutes_of(lane[-1]["end"]) <= minutes_of(meeting["start"])), None)
        if free is None:
            lanes.append(free := [])
        free.append(meeting)
    return lanes
