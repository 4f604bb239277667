import random
from contextlib import suppress

import pytest

from runs.engine.toolkit.errors import ToolError
from runs.engine.trees.problems import stated_problem
from runs.engine.trees.problems.game24 import mistake
from runs.engine.trees.recorded import RecordedTree
from runs.engine.trees.steering import Refused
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
        (steer("prune", 999), "There is no thought 999"),
        (steer("pin", -1), "There is no thought -1"),
        (steer("accept", 1), "not a whole answer"),
    ],
)
def test_a_steer_that_cannot_apply_says_why(asked, says):
    context = Context(steers={0: [asked]})
    assert context.search(game(1, 1, 1, 1), strategy="bfs")["outcome"] == "impossible"
    assert any(says in thought.reason for thought in context.thoughts.values())


@both
def test_what_a_person_puts_forward_is_followed_even_at_the_limit_of_thoughts(strategy):
    context = steered(steer("add", 0, "zz"))
    assert context.search(TEXT, strategy=strategy, max_thoughts=3)["answer"] == "zza"


def test_a_pinned_line_goes_on_past_an_answer_that_the_checker_has_confirmed():
    search = {"problem": game(1, 2, 3, 4), "evaluate": "value", "beam": 3}
    plain = Context(Model())
    assert plain.search(**search)["path"][0] != "3 * 4 = 12"
    pinned = Context(Model(), {2: [steer("pin", plain.named("3 * 4 = 12").id)]})
    pinned.search(**search)
    assert any(each.depth == 3 and each.id not in plain.thoughts for each in pinned.thoughts.values())


def test_ones_own_answer_is_put_to_the_vote_with_its_rivals():
    model = Model(branching(1), vote=lambda ballot: 4 if len(model.prompts) > 4 else 1)
    context = Context(model, {0: [steer("add", 0, "Answer: z")]})
    assert context.search(TEXT, evaluate="vote", max_depth=1)["answer"] == "z"
    assert (context.named("Answer: z").verdict, context.named("Answer: a").score) == ("3 of 3 votes", 0)


@both
@pytest.mark.parametrize("problem", [TEXT, game(4, 9, 10, 13)], ids=["text", "game24"])
def test_any_command_that_the_recorded_tree_lets_through_is_applied_by_the_search(problem, strategy):
    texts = ["z", "Answer: z", "4 + 9 = 13", "13 - 9 = 4", "10 - 4 = 6", "4 * 6", "4 / 9", "13 + 13", "10 * 13"]
    settings = {"strategy": strategy} | ({} if problem is TEXT else {"evaluate": "value", "breadth": 4})

    class Clicking(Context):
        async def steering(self, point, *, level_end, is_last):
            record = [thought for batch in self.batches for thought in batch]
            tree, asked = RecordedTree(stated_problem({"problem": problem}), 3, record, stands_still=True), []
            for _ in range(8 if point < 4 else 0):
                each = steer(rng.choice(actions), rng.randrange(1, len(tree.thoughts)), rng.choice(texts))
                with suppress(Refused):
                    if not tree.steering.obstacle(each.action, tree.find(each.thought)):
                        if each.action == "add":
                            tree.check_text(each.thought, each.text)
                        tree.apply(each)
                        asked.append(each)
            foreseen.update({n: (thought.parent, thought.text) for n, thought in tree.thoughts.items()})
            given.extend(each.action for each in asked)
            return asked

    actions, given = ["prune", "revive", "pin", "add", "add"], []
    for seed in range(15):
        rng, foreseen, context = random.Random(seed), {}, Clicking(Model(branching(3)))
        with suppress(ToolError):
            context.search(problem, **settings)
        assert not [t for batch in context.batches for t in batch if "was not applied" in t.reason], seed
        assert foreseen == {n: (context.thoughts[n].parent, context.thoughts[n].text) for n in foreseen}, seed
    assert all(given.count(action) > 5 for action in actions)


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


def test_a_prune_is_undone_even_if_the_level_under_way_has_exhausted_the_line():
    context = Context(Model(branching(9), lambda line: "likely"), {1: [steer("prune", 1), steer("revive", 1)]})
    with suppress(ToolError):
        context.search(TEXT, max_depth=2)
    assert context.named("a").status != "pruned"
    assert context.named("a").reason.endswith("Revived by olga. Its line has been followed to the end.")
