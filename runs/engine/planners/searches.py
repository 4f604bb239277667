"""Plans with one tree search that need no model: for a Game of 24, and for a schedule that a person fills in."""

import re

from runs.engine.plans.references import escape
from runs.engine.values import JsonObject

EMPTY_SCHEDULE: JsonObject = {
    "kind": "schedule",
    "days": ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"],
    "meetings": [],
}
_NUMBER = r"(?<![\w.:])\d{1,6}(?!\w|[.:]\d)"
_LIST = re.compile(rf"{_NUMBER}(?:(?:[\s,;&]|\band\b)+{_NUMBER})*")
_COUNT = re.compile(r"\b[14] (?:numbers|digits|cards|integers|(?:basic |arithmetic )?operat\w+|times?)\b", re.I)
_TARGET = re.compile(rf"(?={_NUMBER})24\b|\btwenty.four\b", re.I)
_MEETINGS = r"\b(meetings?|calendars?|interviews?|appointments?|one-on-ones?|1:1s?|stand-?ups?|meet)\b"
_MENTIONS_SCHEDULE = re.compile(rf"{_MEETINGS}|\b((re)?schedul\w+|timetable|time slots?|find (a )?times?)\b", re.I)
_ASKS_FOR_SCHEDULE = re.compile(
    rf"\W*(please )?((re)?schedule|arrange|book|fit|find (a )?(times?|slots?))\b[^.\n]{{0,80}}{_MEETINGS}", re.I
)


def searching(task: str) -> JsonObject:
    """A plan for a task that was given to Tree of Thoughts. One that is in free text will need a model."""
    if _MENTIONS_SCHEDULE.search(task):
        return scheduling()
    if numbers := _numbers_to_make_24(task):
        return _plan("Search for an expression", {"kind": "game24", "numbers": numbers})
    return _plan("Search for an answer", {"kind": "text", "statement": escape(task)})


def asks_for_schedule(task: str) -> bool:
    return _ASKS_FOR_SCHEDULE.match(task) is not None


def scheduling() -> JsonObject:
    explanation = "Fill in the tables, or paste them from a spreadsheet. The task's text is not read for times."
    return _plan("Find the times", EMPTY_SCHEDULE) | {"explanation": explanation}


def _plan(description: str, problem: JsonObject) -> JsonObject:
    return {"steps": [{"description": description, "tool": "tree_search", "args": {"problem": problem}}]}


def _numbers_to_make_24(task: str) -> list[int] | None:
    """The task's one list of four numbers, or else the four that it has beside a 24."""
    task = _COUNT.sub("numbers", task)
    lists = [found for found in _LIST.finditer(task) if len(re.findall(_NUMBER, found[0])) == 4]
    if len(lists) == 1 and _TARGET.search(task.replace(lists[0][0], " ", 1)):
        return [int(text) for text in re.findall(_NUMBER, lists[0][0])]
    numbers = [int(text) for text in re.findall(_NUMBER, _TARGET.sub(" ", task, count=1))]
    return numbers if len(numbers) == 4 and _TARGET.search(task) else None
