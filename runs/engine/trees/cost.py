"""Estimates the most model calls that a search can make, unless a person widens it."""

from typing import Any

from runs.engine.llm.model import Usage
from runs.engine.toolkit.tool import Estimate
from runs.engine.trees.problem import SearchProblem
from runs.engine.trees.settings import VOTES, Settings

_PROMPT_TOKENS = 350
_THOUGHT_TOKENS = 90
_REPLY_TOKENS = 150


def estimate(settings: Settings, problem: SearchProblem[Any, Any]) -> Estimate | None:
    if not settings.uses_model:
        return None
    widths, limit, bfs = problem.widths(), settings.max_thoughts, settings.strategy == "bfs"
    depth = min(settings.max_depth, len(widths) or settings.max_depth)
    parents, expansions, thoughts, judged, ballots = 1, 0, 0, 0, 0
    for level in range(depth):
        each = min(settings.breadth, widths[level]) if settings.generate == "enumerate" else settings.breadth
        made = parents * each
        expansions += parents
        thoughts += made
        if level + 1 != len(widths):  # the checker alone judges a finished answer
            judged += made
            ballots += int(made > 1) if bfs else parents * (each > 1)
        parents = min(made, settings.beam if bfs else limit)

    if settings.generate != "enumerate":
        expansions = min(expansions, -(-limit // settings.breadth))
    thoughts = min(thoughts, limit)
    making = {"propose": expansions, "sample": thoughts, "enumerate": 0}[settings.generate]
    making *= 2 if settings.tools else 1
    votes = VOTES * min(ballots, expansions, limit // 2)
    calls = making + {"value": min(judged, limit), "vote": votes, "checker": 0}[settings.evaluate]

    prompt = _PROMPT_TOKENS + len(problem.statement() + "".join(settings.rubric)) // 4 + _THOUGHT_TOKENS * depth // 2
    written = _THOUGHT_TOKENS * thoughts if making else 0
    return Estimate(calls, Usage(input_tokens=calls * prompt, output_tokens=calls * _REPLY_TOKENS + written))
