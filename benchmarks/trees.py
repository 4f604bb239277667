"""How fast tree search is."""

import asyncio
import csv
import itertools
import json
import random
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.support.figures import show, timed
from benchmarks.support.site import serving
from runs.engine.trees.problems.game24 import mistake
from tests.engine.trees.helpers import TEXT, Context, Model, branching, game
from tests.support.helpers import plan, step
from tests.support.messages import KEY, Messages, say

SEARCH = {"generate": "sample", "evaluate": "value", "max_depth": 4, "breadth": 3, "beam": 2}
PUZZLES = Path(__file__).resolve().parents[2] / "shared/data/tot-game24/24.csv"


def puzzles():
    if not PUZZLES.exists():
        return "skipped: needs ../shared/data/tot-game24, which is not part of the repository"
    solved, times = 0, []
    for row in csv.DictReader(PUZZLES.read_text().splitlines()):
        numbers = [int(number) for number in row["Puzzles"].split()]
        result, seconds = timed(Context().search, game(*numbers))
        solved += result["verified"] and mistake(numbers, result["answer"]) is None
        times.append(seconds)
    return f"{solved:,} of {len(times):,} solved in {sum(times):.1f} s, the slowest in {max(times):.2f} s"


def office(rng, days):
    """Everyone is busy for two hours a day, and some meetings must follow the one before."""
    people = [f"Person {n}" for n in range(1, 13)]
    busy = {
        person: [
            {"day": day, "start": f"{hour:02}:00", "end": f"{hour + 1:02}:00"}
            for day in days
            for hour in rng.sample(range(9, 17), 2)
        ]
        for person in people
    }
    meetings = [
        {
            "name": f"Meeting {n}",
            "people": rng.sample(people, rng.randint(2, 5)),
            "minutes": rng.choice([30, 60, 60]),
            "after": [f"Meeting {n - 1}"] if n and rng.random() < 0.3 else [],
        }
        for n in range(10)
    ]
    return {"kind": "schedule", "days": days, "busy": busy, "meetings": meetings}


def schedules():
    week = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
    runs = [timed(Context().search, office(random.Random(seed), week[: 1 + seed % 5])) for seed in range(200)]
    outcomes = ", ".join(f"{count} {name}" for name, count in Counter(result["outcome"] for result, _ in runs).items())
    slowest = max(seconds for _, seconds in runs)
    show("twelve people, ten meetings", f"{outcomes}; the slowest in {slowest:.2f} s", "under 5 s", slowest < 5)


def parallel_calls():
    model, slow, lock = Model(branching(4), seconds=0.5), Model(branching(4), seconds=0.5), asyncio.Lock()

    async def one_by_one(key, request):
        async with lock:
            return await slow(key, request)

    _, at_once = timed(Context(model).search, TEXT, **SEARCH)
    _, in_turn = timed(Context(one_by_one).search, TEXT, **SEARCH)
    return (
        f"{len(model.prompts)} calls in {at_once:.2f} s, against {in_turn:.2f} s one by one: {in_turn / at_once:.1f}x"
    )


def through_the_product():
    """The same search on a real server, with the SDK, the budget and the record."""
    messages, numbers = Messages(), itertools.count()

    def slowly(request):
        time.sleep(0.5)
        prompt = request["messages"][0]["content"]
        if "verdict" in request["output_config"]["format"]["schema"]["properties"]:
            return say(json.dumps({"why": "It may do.", "verdict": "likely"}))
        line = next(json.loads(row)["thoughts"] for row in prompt.splitlines() if row.startswith('{"thoughts"'))
        return say(json.dumps({"thoughts": [f"{'Answer:' if len(line) == 3 else 'Thought'} {next(numbers)}"]}))

    messages.otherwise = slowly
    with closing(messages), serving(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url) as site:
        run = site.api.start(plan(step(1, "tree_search", problem=TEXT, **SEARCH)))
        started, finished = site.span(run)
        calls, seconds = site.api.run(run)["usage"]["calls"], finished - started
    return f"{calls} calls in {seconds:.2f} s, {calls * 0.5 / seconds:.1f}x their total of {calls * 0.5:g} s"


def main():
    show("Game of 24", puzzles())
    schedules()
    show("a model that takes 0.5 s a call", parallel_calls())
    show("the same through a real server", through_the_product())
