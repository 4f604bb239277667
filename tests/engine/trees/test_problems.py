import asyncio
import random
from collections import Counter
from itertools import combinations, product

import pytest

from runs.engine.toolkit.errors import ToolError
from tests.engine.trees.helpers import TOOL, Context, game, steer


def meeting(name, people="A", minutes=60, after=()):
    return {"name": name, "people": list(people), "minutes": minutes, "after": list(after)}


def schedule(*meetings, **fields):
    return {"kind": "schedule", "days": ["Mon"], "meetings": list(meetings), **fields}


def monday(start, end):
    return [{"day": "Mon", "start": start, "end": end}]


@pytest.mark.parametrize("strategy", ["bfs", "dfs"])
def test_game24_uses_exact_fractions(strategy):
    result = Context().search(game(3, 3, 8, 8), strategy=strategy)
    assert (result["answer"], result["verified"], len(result["path"])) == ("8 / (3 - (8 / 3))", True, 3)


@pytest.mark.parametrize("strategy", ["bfs", "dfs"])
def test_four_ones_are_impossible(strategy):
    result = Context().search(game(1, 1, 1, 1), strategy=strategy)
    assert result["outcome"] == "impossible"
    assert "1, 1, 1, 1" in result["answer"]


@pytest.mark.parametrize("limit", [{"max_thoughts": 5}, {"breadth": 1}, {"beam": 1}])
def test_a_narrowed_search_never_says_impossible(limit):
    with pytest.raises(ToolError, match=f"not_found.*{next(iter(limit))}"):
        Context().search(game(1, 1, 1, 1), **limit)


def test_a_large_search_records_a_bounded_part_and_the_answer():
    context = Context()
    result = context.search(schedule(*(meeting(name) for name in "abcd"), step_minutes=60), strategy="bfs")
    best = [thought.text for thought in context.thoughts.values() if thought.status == "best"]
    assert best[1:] == result["path"]
    assert 2_000 <= len(context.thoughts) <= 2_004
    assert len(context.batches) < 20
    assert [point for point, _ in context.points] == list(range(len(context.points)))
    assert Counter(level_end for _, level_end in context.points)[True] == 4


@pytest.mark.slow
def test_a_search_without_a_model_can_be_cancelled():
    async def cancelled():
        args = {"problem": schedule(*(meeting(name) for name in "abcdefg")), "strategy": "bfs"}
        task = asyncio.create_task(TOOL.call(args, Context()))
        for _ in range(20):
            await asyncio.sleep(0)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancelled())


def test_the_most_constrained_meeting_goes_first_at_its_earliest_time():
    problem = schedule(meeting("Easy"), meeting("Hard", "AB"), free={"B": monday("09:00", "11:00")})
    assert Context().search(problem)["path"] == ["Hard: Mon 09:00-10:00", "Easy: Mon 10:00-11:00"]


@pytest.mark.parametrize(
    ("problem", "blocks"),
    [
        (
            schedule(meeting("Sync", "ABC"), busy={"A": monday("09:00", "13:00"), "C": monday("13:00", "17:00")}),
            "Sync needs 60 minutes, and no such time is free for A, C.",
        ),
        (schedule(*(meeting(name) for name in "abcdefghi")), "A has too little time"),
        (schedule(meeting("a", "A", 300), meeting("b", "B", 300, "a")), "b has no time left after a"),
        (schedule(meeting("a", minutes=600)), "longer than the working day"),
        (schedule(*(meeting(str(n), ["AB", "BC", "CA"][n % 3]) for n in range(9))), "every two share a person"),
        (schedule(*(meeting(p, p) for p in ["AB", "BC", "CD", "DE", "EA"]), hours=["09:00", "11:00"]), "Every arr"),
    ],
)
def test_an_impossible_schedule_names_what_blocks(problem, blocks):
    result = Context().search(problem)
    assert result["outcome"] == "impossible"
    assert blocks in result["answer"]


def test_a_person_can_place_a_meeting_only_where_it_fits():
    added = [steer("add", 0, "a: Mon 09:00"), steer("add", 0, "a: Mon 15:00"), steer("accept", 13)]
    context = Context(steers={0: added})
    result = context.search(schedule(meeting("a"), busy={"A": monday("09:00", "10:30")}), strategy="bfs")
    assert result["answer"] == [{"name": "a", "day": "Mon", "start": "15:00", "end": "16:00"}]
    assert "cannot start then" in context.thoughts[0].reason


def clock(minutes):
    return f"{minutes // 60:02}:{minutes % 60:02}"


def random_schedule(rng):
    def periods(longest):
        starts = [(rng.choice(days), rng.randrange(540, 660, 15)) for _ in range(rng.randint(1, 2))]
        return [
            {"day": day, "start": clock(at), "end": clock(at + rng.randrange(15, longest, 15))} for day, at in starts
        ]

    days, meetings = ["Mon", "Tue"][: rng.randint(1, 2)], []
    for name in "abcd"[: rng.randint(2, 4)]:
        after = [earlier["name"] for earlier in meetings if rng.random() < 0.25]
        meetings.append(meeting(name, rng.sample("ABCD", 2), rng.choice([30, 45, 60]), after))
    rng.shuffle(meetings)
    busy = {person: periods(60) for person in "ABC" if rng.random() < 0.5}
    free = {"D": periods(180)} if rng.random() < 0.3 else {}
    return schedule(*meetings, days=days, hours=["09:00", "11:45"], busy=busy, free=free)


def brute_force(problem):
    def within(periods, day, minute):
        return any(each["day"] == day and each["start"] <= clock(minute) < each["end"] for each in periods)

    def can(person, day, minute):
        free = person not in problem["free"] or within(problem["free"][person], day, minute)
        return minute < 705 and free and not within(problem["busy"].get(person, []), day, minute)

    def options(m):
        for day, start in product(problem["days"], range(540, 705, 30)):
            if all(can(p, day, minute) for p in m["people"] for minute in range(start, start + m["minutes"], 15)):
                yield m, {"name": m["name"], "day": day, "start": clock(start), "end": clock(start + m["minutes"])}

    def before(x, y):
        return (x["day"], x["end"]) <= (y["day"], y["start"])

    def agree(m, x, n, y):
        apart = not set(m["people"]) & set(n["people"]) or before(x, y) or before(y, x)
        return apart and (n["name"] not in m["after"] or before(y, x)) and (m["name"] not in n["after"] or before(x, y))

    choices = product(*map(options, problem["meetings"]))
    return [[x for _, x in c] for c in choices if all(agree(*a, *b) for a, b in combinations(c, 2))]


@pytest.mark.slow
def test_schedules_agree_with_brute_force():
    outcomes = Counter()
    for seed in range(300):
        problem = random_schedule(random.Random(seed))
        valid, result = brute_force(problem), Context().search(problem)
        assert result["answer"] in valid if valid else result["outcome"] == "impossible", seed
        outcomes[result["outcome"]] += 1
    assert min(outcomes["solved"], outcomes["impossible"]) > 50
