import random

import pytest

from runs.engine.toolkit.errors import ToolError
from runs.engine.trees.problems.game24 import mistake
from tests.engine.trees.helpers import TEXT, Context, Model, branching, game, steer

both = pytest.mark.parametrize("strategy", ["bfs", "dfs"])


def steered(*steers, at=0):
    """Thoughts 1, 2 and 3 are `a`, `b` and `c`, and the judge dislikes all that starts with `c`."""
    return Context(Model(branching(3), lambda line: "unlikely" if line[0] == "c" else "likely"), {at: list(steers)})


@both
def test_a_pruned_branch_is_not_followed(strategy):
    context = steered(steer("prune", 1), at=1)
    assert context.search(TEXT, strategy=strategy)["path"][0] == "b"
    assert (context.named("a").reason, context.named("aa").status) == ("Pruned by olga.", "pruned")


@both
def test_reviving_undoes_a_prune(strategy):
    assert steered(steer("prune", 1), steer("revive", 1), at=1).search(TEXT, strategy=strategy)["answer"] == "aaa"


def test_a_revived_thought_is_expanded_even_after_the_last_level():
    context = steered(steer("revive", 3), at=2)
    context.search(TEXT)
    assert context.named("Answer: caa").score == 0.3


@both
def test_a_pinned_line_is_followed_to_its_answer(strategy):
    assert steered(steer("pin", 3)).search(TEXT, strategy=strategy, threshold=0.5)["answer"] == "caa"


@both
def test_an_added_thought_is_followed(strategy):
    assert steered(steer("add", 0, "z")).search(TEXT, strategy=strategy)["answer"] == "zaa"


@both
def test_accepting_ends_the_search_unverified(strategy):
    context = steered(steer("accept", 3))
    assert context.search(TEXT, strategy=strategy) == {
        "outcome": "solved",
        "answer": "c",
        "verified": False,
        "path": ["c"],
    }
    assert context.points == [(0, True)]


@pytest.mark.parametrize(
    ("asked", "says"),
    [
        (steer("add", 0, "5 + 5 = 10"), "It needs 5 and 5"),
        (steer("add", 0, "1 + 1 = 3"), "That makes 2"),
        (steer("add", 0, "hello"), "Write one step"),
        (steer("prune", 999), "there is no thought 999"),
        (steer("pin", -1), "there is no thought -1"),
        (steer("accept", 1), "not a whole answer"),
    ],
)
def test_a_steer_that_cannot_apply_says_why(asked, says):
    context = Context(steers={0: [asked]})
    assert context.search(game(1, 1, 1, 1), strategy="bfs")["outcome"] == "impossible"
    assert any(says in thought.reason for thought in context.thoughts.values())


def test_a_prune_makes_the_search_incomplete():
    with pytest.raises(ToolError, match="pruned"):
        Context(steers={0: [steer("prune", 1)]}).search(game(1, 1, 1, 1), strategy="bfs")


@both
def test_a_replay_pays_nothing_and_makes_the_same_tree(strategy):
    first = steered(steer("prune", 1), steer("add", 2, "z"))
    result, paid = first.search(TEXT, strategy=strategy, generate="sample"), len(first.ask.prompts)
    again = Context(first.ask, first.steers)
    assert again.search(TEXT, strategy=strategy, generate="sample") == result
    assert (again.batches, again.points, len(again.ask.prompts)) == (first.batches, first.points, paid)


@pytest.mark.slow
@both
def test_no_mix_of_steers_verifies_a_wrong_answer_or_calls_a_solvable_puzzle_impossible(strategy):
    actions, texts = ["prune", "revive", "pin", "add", "accept"], ["", "4 + 9 = 13", "13 - 9 = 4", "4 * 6", "1 / 0"]
    outcomes = set()
    for seed in range(60):
        rng = random.Random(seed)
        steers = {
            n: [steer(rng.choice(actions), rng.randrange(40), rng.choice(texts)) for _ in "12345"] for n in range(4)
        }
        context = Context(Model(judge=lambda line: "likely"), steers)
        try:
            result = context.search(game(4, 9, 10, 13), strategy=strategy, evaluate="value", max_thoughts=200)
        except ToolError:
            outcomes.add("not_found")
        else:
            outcomes.add(result["outcome"])
            assert mistake([4, 9, 10, 13], result["answer"]) is None, seed
        assert all(thought.reason and thought.status != "open" for thought in context.thoughts.values()), seed
    assert outcomes == {"solved", "not_found"}
