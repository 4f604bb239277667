"""The ways to start a task, and the plan for the one that needs no planner."""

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
