"""What is kept in place of removed content. It has the shape that pages expect of the original."""

import re
from collections.abc import Callable
from functools import cache

from runs.engine.checks.findings import Finding
from runs.engine.planners.ranking import Measure
from runs.engine.plans.diff import PlanDiff
from runs.engine.plans.schema import Plan
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.toolkit.thoughts import Thought
from runs.engine.tools import BUILT_IN
from runs.engine.tools.revert import Revert
from runs.engine.values import Json, JsonObject, dumps
from runs.models import Cause, ResolvedCall

MARK = "[content removed]"

# Inside findings, diffs, causes and thoughts: the fields that hold one of agentui's own names, and those that can hold
# any value.
_NAMES = ("kind", "code", "effect", "trigger", "status", "how", "tool", "rule", "group")
ANYTHING = ("before", "after")
_NAME = re.compile(r"[\w.-]{0,64}", re.ASCII)


def _name(text: str) -> str:
    return text if _NAME.fullmatch(text) else MARK


def _outline(value: Json, key: str = "") -> Json:
    match value:
        case None | "":
            return value
        case _ if key in ANYTHING:
            return MARK
        case dict():
            return {name: _outline(item, name) for name, item in value.items()}
        case list():
            return [_outline(item, key) for item in value]
        case str() if key == "field":
            return value if all(f'"{part}"' in own_words() for part in value.split(".")) else MARK
        case str():
            return _name(value) if key in _NAMES else MARK
        case _:
            return value


def _plan(plan: JsonObject) -> JsonObject:
    steps = [
        {"id": s["id"], "description": MARK, "tool": _name(s["tool"]), "args": {}, "depends_on": s["depends_on"]}
        for s in plan["steps"]
    ]
    left_out = {"left_out": [MARK]} if plan.get("left_out") else {}
    return {"steps": steps} | ({"result": plan["result"]} if "result" in plan else {}) | left_out


SHAPES: dict[str, Callable[[Json], Json]] = {
    **dict.fromkeys(("findings", "overridden", "diff", "cause", "thoughts", "trial", "measure", "missing"), _outline),
    "plan": _plan,
    "diffs": lambda diffs: [
        {"step": each["step"], "preview": each["preview"] and {"path": MARK, "note": MARK}} for each in diffs
    ],
    "files": lambda files: {} if isinstance(files, dict) else _outline(files),
    "call": lambda call: {"args": {}, "files": {MARK: ""} if call["files"] else {}},
    "asked": lambda asked: {"tool": _name(asked["tool"]), "args": {}},
}


def blank(name: str, value: Json) -> Json:
    """The replacement for content that its event calls `name`. Step numbers, tools, codes and statuses stay."""
    return SHAPES[name](value) if name in SHAPES else None if value is None else MARK


@cache
def own_words() -> str:
    """The names of fields, tools and codes, which every record is built of."""
    models = (Plan, Finding, PlanDiff, Cause, ResolvedCall, Thought, ChangeSet, Measure)
    shapes = [model.model_json_schema() for model in models]
    tools = [(tool.name, tool.input_schema, tool.output_schema({})) for tool in (*BUILT_IN, Revert(()))]
    return dumps([MARK, shapes, tools])
