import asyncio
import json

import pytest

from runs.engine.llm.model import ModelError, OverBudget
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.tool import Input
from runs.engine.tools.judge_trial import try_judge
from tests.engine.trees.helpers import TEXT, TOOL, Context, Model, branching, game


def failing(error):
    def script(line):
        raise error

    return script


@pytest.mark.parametrize(
    ("said", "score"), [("unlikely", 0.3), ("unsure", None), ("Sure.", 1), ("impossible, I am sure", None)]
)
def test_a_verdict_is_never_read_by_substring(said, score):
    context = Context(Model(branching(1), lambda line: said))
    context.search(TEXT, breadth=1)
    assert context.thoughts[1].score == score


def test_unscored_outranks_unlikely_and_passes_any_threshold():
    context = Context(Model(branching(1), lambda line: "unsure" if line == ["Answer: c"] else "unlikely"))
    assert context.search(TEXT, threshold=0.9)["answer"] == "c"
    assert "`unsure`" in context.named("Answer: c").why


@pytest.mark.parametrize(("votes", "scored"), [([12, 0, None], {12: 1}), ([0, 16, True], {})])
def test_a_vote_counts_only_for_the_candidate_that_it_names(votes, scored):
    context = Context(Model(branching(1, "abcdefghijklmno"), vote=votes.__getitem__))
    context.search(TEXT, evaluate="vote", breadth=15)
    assert {id: thought.score for id, thought in context.thoughts.items() if thought.score} == scored


def test_the_checker_refuses_a_wrong_answer_that_the_judge_likes():
    steps = ["4 + 9 = 13", "13 - 13 = 0", "0 + 10 = 10"]
    context = Context(Model(lambda line: [steps[len(line)], "Answer: 4 * 6 * 1 * 1 = 24"], lambda line: "sure"))
    with pytest.raises(ToolError, match="not_found"):
        context.search(game(4, 9, 10, 13), generate="propose")
    assert context.named("0 + 10 = 10").reason == "It makes 10, not 24."


@pytest.mark.parametrize("strategy", ["bfs", "dfs"])
def test_top_marks_neither_end_a_search_nor_verify(strategy):
    result = Context(Model(branching(3), lambda line: "sure")).search(TEXT, strategy=strategy)
    assert result == {"outcome": "solved", "answer": "aaa", "verified": False, "path": ["a", "aa", "Answer: aaa"]}


def test_of_tied_thoughts_the_first_proposed_stay():
    context = Context(Model(branching(2, "abcdefgh")))
    context.search(TEXT, breadth=8, beam=5)
    level = [context.thoughts[id] for id in range(1, 9)]
    assert [thought.status for thought in level] == ["best"] + ["kept"] * 4 + ["cut"] * 3
    assert all("within the beam" in thought.reason for thought in level[:5])
    assert all("tied" in thought.reason for thought in level[5:])


def test_dfs_backtracks_from_the_depth_limit():
    children = {(): ["a", "b"], ("a",): ["deep"], ("b",): ["Answer: Lima"]}
    context = Context(Model(lambda line: children[tuple(line)]))
    assert context.search(TEXT, strategy="dfs", max_depth=2)["path"] == ["b", "Answer: Lima"]
    assert "depth limit" in context.named("deep").reason
    assert "Backtracked" in context.named("a").reason


def test_a_biased_judge_gives_not_found_and_the_examples_warn():
    model = Model(judge=lambda line: "impossible" if "/" in line[-1] else "likely")
    examples = [{"text": "8 / 3 = 8/3", "good": True}, {"text": "3 + 3 = 6", "good": False}]
    args = {"strategy": "dfs", "evaluate": "value", "max_thoughts": 1_000, "examples": examples}
    trials = asyncio.run(try_judge({"problem": game(3, 3, 8, 8), **args}, model))
    assert [trial.misranked for trial in trials] == [True, True]
    with pytest.raises(ToolError, match=r"not_found.*threshold"):
        Context(model).search(game(3, 3, 8, 8), **args)


def test_a_sound_judge_passes_its_examples():
    examples = [{"text": "good", "good": True}, {"text": "bad", "good": False}]
    model = Model(judge=lambda line: "sure" if line == ["good"] else "unlikely")
    trials = asyncio.run(try_judge({"problem": TEXT, "examples": examples}, model))
    assert [(trial.score, trial.misranked) for trial in trials] == [(1, False), (0.3, False)]


def test_the_42_call_search_asks_a_level_at_once():
    args, model = {"generate": "sample", "max_depth": 4, "breadth": 3, "beam": 2}, Model(branching(4))
    Context(model).search(TEXT, **args)
    assert len(model.prompts) == TOOL.estimate({"problem": TEXT, **args}).most_calls == 42
    assert model.most_at_once == 6


@pytest.mark.parametrize("strategy", ["bfs", "dfs"])
@pytest.mark.parametrize("generate", ["propose", "sample"])
@pytest.mark.parametrize("evaluate", ["value", "vote"])
def test_a_search_that_finds_nothing_makes_exactly_the_estimated_calls(strategy, generate, evaluate):
    args = {"strategy": strategy, "generate": generate, "evaluate": evaluate, "threshold": 0}
    for limit in ({}, {"max_thoughts": 11}):
        model = Model(branching(9), vote=lambda ballot: 1)
        with pytest.raises(ToolError, match="not_found"):
            Context(model).search(TEXT, **args, **limit)
        most = TOOL.estimate({"problem": TEXT, **args, **limit}).most_calls
        assert len(model.prompts) <= most if limit else len(model.prompts) == most


def test_samples_have_their_own_angles_and_duplicates_merge():
    context = Context(Model(lambda line: ["Answer: Lima", "answer:  lima", "Answer: Quito"]))
    context.search(TEXT, generate="sample")
    assert len(set(context.ask.prompts[:3])) == 3
    assert [thought.text for thought in context.thoughts.values()][1:] == ["Answer: Lima", "Answer: Quito"]


def test_the_majority_beats_the_best_score():
    answers = ["Answer: Quito", "By the map. Answer: Lima", "From memory.\nAnswer: lima."]
    model = Model(lambda line: answers, lambda line: "sure" if "Quito" in line[0] else "likely")
    assert Context(model).search(TEXT)["answer"] == "Lima"


def test_a_rubric_counts_items_met_and_broken():
    marks = {"a": {"met": [1], "broken": [2]}, "b": {"met": [1, 2], "broken": []}, "c": {"met": [7], "broken": []}}
    context = Context(Model(branching(1), lambda line: marks[line[0][-1]]))
    assert context.search(TEXT, rubric=["Short", "True"])["answer"] == "b"
    assert [context.thoughts[id].score for id in (1, 2, 3)] == [0.5, 1, None]


def test_thoughts_are_shown_open_before_they_are_judged():
    context = Context(Model(branching(1)))
    context.search(TEXT)
    seen = [(thought.status, thought.score) for batch in context.batches for thought in batch if thought.id == 1]
    assert seen == [("open", None), ("kept", 0.7), ("best", 0.7)]


def test_a_failed_judge_leaves_the_thought_unscored():
    context = Context(Model(branching(1), failing(ModelError("Overloaded."))))
    assert context.search(TEXT)["outcome"] == "solved"
    assert (context.thoughts[1].score, context.thoughts[1].why) == (None, "The model call failed. Overloaded.")


def test_a_failed_generator_says_why_nothing_was_found():
    with pytest.raises(ToolError, match="Overloaded"):
        Context(Model(failing(ModelError("Overloaded.")))).search(TEXT)


def test_an_exhausted_budget_ends_the_search():
    with pytest.raises(OverBudget):
        Context(Model(branching(1), failing(OverBudget("Spent.")))).search(TEXT)


def test_a_thought_may_use_only_the_listed_tools():
    lookups = [{"tool": tool, "args_json": json.dumps({"path": "a"})} for tool in ("read_file", "list_files")]
    replies = iter([{"lookups": [*lookups, "junk"], "thoughts": []}, ["Answer: Lima"]])
    context, args = Context(Model(lambda line: next(replies))), {"tools": ["read_file"], "max_depth": 1, "breadth": 1}
    context.search(TEXT, **args)
    assert context.calls == [("read_file", {"path": "a"})]
    assert "The capital is Lima." in context.ask.prompts[1]
    assert len(context.ask.prompts) == TOOL.estimate({"problem": TEXT, **args}).most_calls == 3


def test_short_earlier_outputs_reach_the_model_whole():
    context = Context(Model(branching(1)), inputs=(Input(1, "Read", "Peru"),))
    context.search(TEXT)
    assert all('"output":"Peru"' in prompt.replace(" ", "") for prompt in context.ask.prompts)


def test_long_earlier_outputs_are_read_to_their_end_and_reach_the_search_as_notes():
    context = Context(Model(branching(1)), inputs=(Input(1, "Read", "Peru " * 100_000 + "Bolivia"),))
    context.search(TEXT)
    in_search = [prompt for prompt in context.ask.prompts if "Problem:" in prompt]
    assert in_search
    assert all("It ends in Bolivia" in prompt and len(prompt) < 30_000 for prompt in in_search)
