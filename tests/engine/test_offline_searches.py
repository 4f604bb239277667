import pytest

from runs.engine.planners.searches import asks_for_schedule, searching


def problem(task):
    return searching(task)["steps"][0]["args"]["problem"]


@pytest.mark.parametrize(
    ("task", "numbers"),
    [
        ("Game of 24 with the 4 numbers 1 5 5 5", [1, 5, 5, 5]),
        ("Make 24 from 4, 9, 10 and 13.", [4, 9, 10, 13]),
        ("24 game: 1,5,5,5", [1, 5, 5, 5]),
        ("Game of 24: use 3 3 8 8, each 1 time, with the 4 basic operations to make 24", [3, 3, 8, 8]),
        ("Make 24 from 24, 1, 1, 1", [24, 1, 1, 1]),
        ("Game of 24 1 5 5 5", [1, 5, 5, 5]),
        ("Puzzle 901: make twenty-four from 4 5 6 10", [4, 5, 6, 10]),
        ("Make 24 with a 6, a 4, a 1 and another 1", [6, 4, 1, 1]),
    ],
)
def test_a_game_of_24_is_recognised_as_people_ask_for_it(task, numbers):
    assert problem(task) == {"kind": "game24", "numbers": numbers}


@pytest.mark.parametrize("task", ["Make 30 from 1 5 5 5", "Make 10 from 24 1 1 1 2", "Make 24 from 1 5 5", "Make 24.5"])
def test_another_puzzle_is_not_taken_for_a_game_of_24(task):
    assert problem(task)["kind"] == "text"


def test_a_question_about_code_is_not_taken_for_a_schedule():
    assert not asks_for_schedule("Find where meetings are scheduled in src/calendar.py")
