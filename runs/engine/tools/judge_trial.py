"""Scoring a search's examples, to show whether its judge can tell good from bad."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import ValidationError

from runs.engine.llm.model import Ask
from runs.engine.toolkit.errors import ToolError
from runs.engine.tools.tree_search import TreeSearchArguments, prepared
from runs.engine.trees.generators import candidate_from
from runs.engine.trees.judges import judge_for
from runs.engine.trees.prompting import ThoughtPrompter
from runs.engine.trees.tree import Tree
from runs.engine.values import Json


@dataclass(frozen=True)
class JudgedExample:
    text: str
    good: bool
    score: float | None
    verdict: str
    why: str
    misranked: bool  # a good example that did not beat every bad one, or the reverse


async def try_judge(args: Mapping[str, Json], ask: Ask | None) -> list[JudgedExample]:
    """Judge the step's examples as first thoughts of its search. Raises ToolError, and OverBudget."""
    try:
        arguments = TreeSearchArguments.model_validate(args)
    except ValidationError:
        raise ToolError("Correct the step's arguments before testing its judge.") from None
    problem, settings = await asyncio.to_thread(prepared, arguments, ask)
    tree, examples = Tree(problem), arguments.examples or []
    nodes = [tree.add(tree.root, candidate_from(problem, tree.root, example.text)) for example in examples]
    unjudged = [node for node in nodes if node.judgement.score is None]
    judge = judge_for(settings, ThoughtPrompter(ask, problem) if ask else None)
    for node, judgement in zip(unjudged, await judge(unjudged), strict=True):
        node.judgement = judgement

    judged = [(example, node.judgement) for example, node in zip(examples, nodes, strict=True)]
    good = [j.score for example, j in judged if example.good and j.score is not None]
    bad = [j.score for example, j in judged if not example.good and j.score is not None]
    trials = []
    for example, j in judged:
        if j.score is None:
            wrong = False
        elif settings.evaluate == "vote":
            # One good example can take every vote, which says nothing against the other good ones.
            wrong = not example.good and j.score > 0
        elif example.good:
            wrong = j.hopeless or j.score < settings.threshold or j.score <= max(bad, default=-1)
        else:
            wrong = j.score >= min(good, default=1)
        trials.append(JudgedExample(example.text, example.good, j.score, j.verdict, j.why, wrong))
    return trials
