"""What is kept in place of removed content. It has the shape that pages expect of the original."""

import json
import re
from collections.abc import Callable
from functools import cache
from urllib.parse import quote, quote_plus

from runs.engine.checks.findings import Finding
from runs.engine.plans.diff import PlanDiff
from runs.engine.plans.schema import Plan
from runs.engine.toolkit.thoughts import Thought
from runs.engine.tools import BUILT_IN
from runs.engine.values import Json, JsonObject, dumps
from runs.errors import Refusal
from runs.models import Cause, Shown

MARK = "[content removed]"
SHORTEST_VALUE = 8
_LONGEST_QUOTE = 200  # messages cut a value short, and mark that with an ellipsis

# Inside findings, diffs, causes and thoughts: the fields that hold a name of ours, and those that hold anything.
_NAMES = ("kind", "code", "effect", "trigger", "status", "how", "tool", "rule")
_ANYTHING = ("before", "after")
_STEP_NUMBERS = ("id", "step", "steps", "depends_on", "result", "read_by")
_NAME = re.compile(r"[\w.-]{0,64}", re.ASCII)


def _name(text: str) -> str:
    return text if _NAME.fullmatch(text) else MARK


def _outline(value: Json, key: str = "") -> Json:
    match value:
        case None | "":
            return value
        case _ if key in _ANYTHING:
            return MARK
        case dict():
            return {name: _outline(item, name) for name, item in value.items()}
        case list():
            return [_outline(item, key) for item in value]
        case str() if key == "field":
            return value if all(f'"{part}"' in _own_words() for part in value.split(".")) else MARK
        case str():
            return _name(value) if key in _NAMES else MARK
        case _:
            return value


def _plan(plan: JsonObject) -> JsonObject:
    steps = [
        {"id": s["id"], "description": MARK, "tool": _name(s["tool"]), "args": {}, "depends_on": s["depends_on"]}
        for s in plan["steps"]
    ]
    return {"steps": steps} | ({"result": plan["result"]} if "result" in plan else {})


_SHAPES: dict[str, Callable[[Json], Json]] = {
    **dict.fromkeys(("findings", "overridden", "diff", "cause", "thoughts", "trial"), _outline),
    "plan": _plan,
    "files": lambda files: {} if isinstance(files, dict) else _outline(files),
    "call": lambda call: {"args": {}, "files": {MARK: ""} if call["files"] else {}},
    "asked": lambda asked: {"tool": _name(asked["tool"]), "args": {}},
}


def blank(name: str, value: Json) -> Json:
    """`name` is what its event calls it. Step numbers, tools, codes and statuses stay; all text goes."""
    return _SHAPES[name](value) if name in _SHAPES else None if value is None else MARK


@cache
def _own_words() -> str:
    shapes = [model.model_json_schema() for model in (Plan, Finding, PlanDiff, Cause, Shown, Thought)]
    return dumps([MARK, shapes, [(tool.name, tool.input_schema, tool.output_schema({})) for tool in BUILT_IN]])


def _escaped(text: str) -> set[str]:
    both = {dumps(text)[1:-1], json.dumps(text)[1:-1]}
    return both | {each.replace("/", r"\/") for each in both}


class Leak:
    """One value, in the spellings that it can have been stored in."""

    def __init__(self, value: str) -> None:
        if len(value) < SHORTEST_VALUE:
            raise Refusal(
                "too_short", f"The value needs {SHORTEST_VALUE} characters or more, or other text would go too."
            )
        if value in _own_words():
            raise Refusal("own_word", "agentui uses that text itself, in every record, so it cannot be removed.")
        # Diffs and search results hold a text line by line.
        lines = {line for line in map(str.strip, value.split("\n")) if len(line) >= SHORTEST_VALUE}
        whole = {value, *(line for line in lines if line not in _own_words())}
        once = {spelling for text in whole for spelling in _escaped(text)}
        forms = whole | once | {spelling for text in once for spelling in _escaped(text)}
        forms |= {quote(value, safe=""), quote(value), quote_plus(value)}
        line = " ".join(value.split())
        forms |= {line, *(line[:end] + "…" for end in range(SHORTEST_VALUE, min(len(line), _LONGEST_QUOTE)))}
        self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))
        self._openings = {dumps(form[:SHORTEST_VALUE])[1:-1] for form in forms}

    def is_in(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def may_be_in(self, body: str) -> bool:
        """A quick look at JSON text, which spares parsing nearly all of it."""
        return any(opening in body for opening in self._openings)

    def masked(self, name: str, value: Json) -> Json:
        return self._mask(value, _STEP_NUMBERS if name in _SHAPES else ())

    def _mask(self, value: Json, numbering: tuple[str, ...], key: str = "") -> Json:
        match value:
            case str():
                return self._pattern.sub(MARK, value)
            case dict():
                # Below these, a plan's own fields end and any key can be anything.
                inner = () if key in ("args", *_ANYTHING) else numbering
                return {self._mask(name, ()): self._mask(item, inner, name) for name, item in value.items()}
            case list():
                return [self._mask(item, numbering, key) for item in value]
            case int() if key not in numbering and self.is_in(str(value)):
                return MARK
            case _:
                return value
