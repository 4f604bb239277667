"""A schedule as people type it gives the clean result or a finding, and never books someone who is busy."""

import pytest

from runs.engine.toolkit.errors import ToolError
from tests.engine.helpers import check, found, step
from tests.engine.trees.helpers import Context

CLEAN = [{"name": "Sync", "day": "Monday", "start": "12:30", "end": "13:30"}]


def during(start, end, day="Monday"):
    return [{"day": day, "start": start, "end": end}]


EARLY, LATE = during("09:00", "11:00"), during("11:00", "12:30")


def problem(people=("Alice", "B"), **fields):
    meetings = [{"name": "Sync", "people": list(people), "minutes": 60}]
    return {"kind": "schedule", "days": ["Monday"], "busy": {"Alice": EARLY, "B": LATE}, "meetings": meetings} | fields


def with_second_meeting(first, second, **fields):
    both = problem(first, **fields)
    both["meetings"].append({"name": "Next", "people": second, "minutes": 60})
    return both


SAME_MEANING = {
    "semicolons": problem(["Alice; B"]),
    "letter case": problem(["ALICE", "b"]),
    "spaces": problem([" Alice\xa0", "B\u200b"]),
    "decomposed letters": problem(["Zoe\u0308"], busy={"Zoë": EARLY + LATE}),
    "two spellings of one calendar": problem(["B"], busy={"B": EARLY, "b": LATE}),
    "one calendar for two": problem(busy={"Alice; B": EARLY + LATE}),
    "a day in lower case": problem(busy={"B": during("09:00", "12:30", "monday")}),
    "twelve hours": problem(busy={"B": during("9:00 AM", "12:30\u202fPM")}, hours=["9am", "5 p.m."]),
    "from midnight": problem(busy={"B": during("12:00 AM", "12:30 pm")}),
    "seconds": problem(busy={"B": during("9:00:00", "12:30:00")}),
    "numbered people": problem(["Room 10", "Room 11", "Team A", "Team B"], busy={"Room 10": EARLY, "Team A": LATE}),
    "a name that is confirmed": problem(["Alice", "Alicia", "B"], busy={"Alice": EARLY, "Alicia": [], "B": LATE}),
}


@pytest.mark.parametrize("slip", SAME_MEANING)
def test_a_slip_with_one_meaning_gives_the_clean_result(slip):
    assert Context().search(SAME_MEANING[slip])["answer"] == CLEAN


UNCLEAR = {
    "commas": (problem(["Alice, B"]), "`Alice, B` has no calendar.* looks like `Alice`"),
    "and": (problem(["Alice and B"]), "`Alice and B` has no calendar"),
    "lists that share a person": (with_second_meeting(["C, D"], ["D, E"]), "`C, D` has no calendar.*`D, E`"),
    "a full name": (problem(["Alice Smith", "B"]), "`Alice Smith` has no calendar.*`Alice`"),
    "no accent": (problem(["Zoe"], busy={"Zoë": EARLY}), "`Zoe` has no calendar.*`Zoë`"),
    "misspelt once": (with_second_meeting(["Alice"], ["Alise"]), "`Alise` has no calendar.*`Alice`"),
    "a misspelt row": (problem(busy={"Alice": EARLY, "Alise": LATE}), "`Alise` has a calendar but.*`Alice`"),
    "a row with no name": (problem(busy={"Alice": EARLY, "": LATE}), "no person's name"),
    "a ditto mark": (problem(busy={"Alice": EARLY, '"': LATE}), "no person's name"),
    "an afternoon with no PM": (problem(busy={"B": during("1:00", "2:30 PM")}), "Write `1:00 PM`"),
    "odd seconds": (problem(busy={"B": during("09:00", "12:30:30")}), "Write times as HH:MM"),
    "a fraction": (problem(busy={"B": during("9.30", "12.5")}), "Write times as HH:MM"),
    "both clocks": (problem(busy={"B": during("09:00", "13:00 AM")}), "Write times as HH:MM"),
    "a header row": (problem(busy={"Person": during("Start", "End", "Day")}), "`Day`, which is not in `days`"),
}


@pytest.mark.parametrize("slip", UNCLEAR)
def test_an_unclear_slip_blocks_the_plan_and_is_never_searched(scope, slip):
    unclear, cause = UNCLEAR[slip]
    report = check(scope, step(1, "tree_search", problem=unclear))
    assert found(report) == [(1, "args.problem", "invalid_argument", "deny")]
    with pytest.raises(ToolError, match=cause):
        Context().search(unclear)
