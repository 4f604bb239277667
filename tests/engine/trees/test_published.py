import asyncio
import csv
import json
import random

import pytest

from runs.engine.trees.generators import Offspring
from runs.engine.trees.problems.game24 import mistake
from runs.engine.trees.problems.text import Said, Text, TextSpec
from runs.engine.trees.search import Search
from runs.engine.trees.settings import Settings
from runs.engine.trees.strategies import bfs
from runs.engine.trees.tree import Candidate, Judgement
from tests.engine.helpers import data_set
from tests.engine.trees.helpers import TEXT, Context, game

pytestmark = pytest.mark.slow


def rows(name):
    return [json.loads(line) for line in data_set(name).read_bytes().splitlines()]


def numbers(text):
    return [int(number) for number in text.split()]


def replay(levels):
    """For each level, the indexes of the logged candidates that our BFS keeps."""
    logged = {0: None}

    async def generate(parent, most):
        children = [n for n, each in enumerate(levels[parent.depth]["candidates"]) if each[0] == logged[parent.id]]
        return Offspring([Candidate(str(n), Said()) for n in children])

    async def judge(nodes):
        logged.update({node.id: int(node.text) for node in nodes})
        return [Judgement(levels[node.depth - 1]["candidates"][int(node.text)][2]) for node in nodes]

    problem, context = Text(TextSpec(**TEXT)), Context()
    settings = Settings.of({"beam": 5, "max_depth": 5, "max_thoughts": 10_000}, problem)
    levels = [*levels, {"candidates": []}]
    asyncio.run(bfs(Search(problem, settings, generate, judge, context)))
    kept = sorted((t for t in context.thoughts.values() if t.depth and t.status == "kept"), key=lambda t: t.reason)
    return [[int(thought.text) for thought in kept if thought.depth == depth] for depth in (1, 2, 3, 4)]


def test_bfs_keeps_what_the_published_search_kept():
    same = solved = 0
    for puzzle in rows("tot-game24/bfs_replay.jsonl"):
        kept = replay(puzzle["levels"])
        same += sum(ours == level["kept"] for ours, level in zip(kept, puzzle["levels"], strict=True))
        leaves = [puzzle["levels"][3]["candidates"][n][1] for n in kept[3]]
        solved += any(mistake(numbers(puzzle["numbers"]), leaf) is None for leaf in leaves)
    assert (same, solved) == (400, 69)


def test_the_checker_agrees_with_every_published_verdict():
    answers = rows("tot-game24/answers_labelled.jsonl")
    assert len(answers) == 6_422
    assert [a for a in answers if (mistake(numbers(a["numbers"]), a["line"]) is None) != a["correct"]] == []


def test_a_sample_of_the_published_puzzles_is_solved():
    puzzles = list(csv.DictReader(data_set("tot-game24/24.csv").read_text().splitlines()))
    for puzzle in random.Random(24).sample(puzzles, 60):
        result = Context().search(game(*numbers(puzzle["Puzzles"])))
        assert result["verified"]
        assert mistake(numbers(puzzle["Puzzles"]), result["answer"]) is None


def test_every_natural_plan_meeting_gets_a_valid_time():
    valid = golden = 0
    for task in rows("natural-plan-calendar/structured.jsonl"):
        busy = {person: list(task["busy"].get(person, [])) for person in task["people"]}
        for slot in task["avoid"]:
            busy[slot.pop("person")].append(slot)
        meeting = {"name": "Meeting", "people": task["people"], "minutes": task["minutes"]}
        problem = {"kind": "schedule", "days": task["days"], "hours": task["work_hours"], "busy": busy}
        [got] = Context().search(problem | {"meetings": [meeting]})["answer"]
        taken = [slot for slots in busy.values() for slot in slots if slot["day"] == got["day"]]
        inside = task["work_hours"][0] <= got["start"] and got["end"] <= task["work_hours"][1]
        valid += inside and not any(slot["start"] < got["end"] and got["start"] < slot["end"] for slot in taken)
        golden += got == {"name": "Meeting", **task["golden"]}
    assert (valid, golden) == (100, 91)
