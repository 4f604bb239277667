"""The task box's three ways to start, and the plans that follow from one without a model."""

import re
from enum import StrEnum

from runs.engine.plans.references import escape
from runs.engine.values import JsonObject


class Mode(StrEnum):
    PLAN = "plan"
    TREE = "tree"
    EXPLORE = "explore"


def exploring(task: str) -> JsonObject:
    return {"steps": [{"description": "Explore the workspace", "tool": "agent", "args": {"goal": escape(task)}}]}


def searching(task: str) -> JsonObject:
    """Four numbers and 24 make a Game of 24. Anything else is a problem in free text, which needs a model."""
    numbers = [int(text) for text in re.findall(r"(?<![\w.])\d{1,6}(?!\w|\.\d)", task)]
    if len(numbers) == 5 and 24 in numbers:
        numbers.remove(24)
        description, problem = "Search for an expression", {"kind": "game24", "numbers": numbers}
        return {"steps": [{"description": description, "tool": "tree_search", "args": {"problem": problem}}]}
    args = {"problem": {"kind": "text", "statement": escape(task)}}
    return {"steps": [{"description": "Search for an answer", "tool": "tree_search", "args": args}]}
