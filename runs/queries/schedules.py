"""A scheduling problem as tables, and its answer as a calendar."""

from dataclasses import dataclass

from runs.engine.trees.problems.schedule import minutes_of
from runs.engine.values import Json, JsonObject

_HOUR, _LEFT, _TOP, _WIDTH = 44, 48, 26, 760


def is_schedule(problem: Json) -> bool:
    return isinstance(problem, dict) and problem.get("kind") == "schedule"


def tables(problem: JsonObject) -> JsonObject:
    """For a problem that has passed the check."""
    people = [(person, kind, slots) for kind in ("busy", "free") for person, slots in (problem.get(kind) or {}).items()]
    return {name: problem.get(name) for name in ("days", "hours", "step_minutes", "meetings")} | {"people": people}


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


def calendar(problem: JsonObject, answer: Json) -> Calendar | None:
    if not isinstance(answer, list) or not answer:
        return None
    days = list(dict.fromkeys([*problem.get("days", ()), *(each["day"] for each in answer)]))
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
