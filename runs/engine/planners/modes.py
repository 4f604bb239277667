"""The ways to start a task, and the plans for those that need no planner."""

import re
from enum import StrEnum

from runs.engine.plans.references import escape
from runs.engine.values import JsonObject


class Mode(StrEnum):
    PLAN = "plan"
    TREE = "tree"
    EXPLORE = "explore"
    ALTERNATIVES = "alternatives"


def exploring(task: str) -> JsonObject:
    return {"steps": [{"description": "Explore the workspace", "tool": "agent", "args": {"goal": escape(task)}}]}


def searching(task: str) -> JsonObject:
    """A plan with one search: a Game of 24 if the task has four numbers and 24, or else a free-text problem."""
    numbers = [int(text) for text in re.findall(r"(?<![\w.])\d{1,6}(?!\w|\.\d)", task)]
    if len(numbers) == 5 and 24 in numbers:
        numbers.remove(24)
        description, problem = "Search for an expression", {"kind": "game24", "numbers": numbers}
        return {"steps": [{"description": description, "tool": "tree_search", "args": {"problem": problem}}]}
    args = {"problem": {"kind": "text", "statement": escape(task)}}
    return {"steps": [{"description": "Search for an answer", "tool": "tree_search", "args": args}]}
