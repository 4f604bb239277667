"""One YAML document as JSON values, within a plan's limits."""

import json
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from runs.engine.deadline import check_time
from runs.engine.plans.schema import MAX_DEPTH, MAX_PLAN_BYTES, MAX_STEPS
from runs.engine.plans.unreadable import TOO_DEEP, PlanTooLarge, Unreadable
from runs.engine.text import odd_space_hint
from runs.engine.values import Json, JsonObject, shorten

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_UNMEANT_COMMENT = re.compile(r" (#\w.*)")  # as in `Close issue #12` or `Post it to #general`
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
MAX_YAML_VALUES = 50_000  # YAML is a hundred times slower to read than JSON


def parse_yaml(text: str) -> Json:
    try:
        yaml = YAML(typ="safe", pure=True)
        yaml.Composer = _BoundedComposer
        yaml.composer.warn_double_anchors = False  # YAML allows it: the later anchor counts
        nodes = [node for node in yaml.compose_all(text) if node.value != ""]
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        fault = error.problem or error.context
        raise Unreadable(f"The YAML cannot be read{where}: {fault}.{odd_space_hint(text)}") from None
    except PlanTooLarge:
        raise
    except (YAMLError, ValueError, KeyError, AssertionError, OverflowError) as error:
        raise Unreadable(f"The YAML cannot be read: {shorten(str(error), 120)}") from None
    if len(nodes) != 1:
        raise Unreadable(f"The YAML holds {len(nodes)} documents. A plan is exactly one.")
    values = _YamlValues(text)
    return _with_remarks(values.convert(nodes[0]), values.remarks)


def _with_remarks(plan: Json, remarks: list[str]) -> Json:
    """The plan with the remarks added to its explanation, which the reviewer sees."""
    if not remarks:
        return plan
    plan = {"steps": plan} if isinstance(plan, list) else plan
    if not isinstance(plan, dict) or not isinstance(own := plan.get("explanation") or "", str):
        return plan
    return plan | {"explanation": "\n".join([own, *dict.fromkeys(remarks)]).strip()}


class _BoundedComposer(Composer):
    """A YAML composer that stops as soon as a limit is passed, without reading the rest."""

    values = 0
    steps_depth: int | None = None

    def compose_node(self, parent: Node | None, index: Node | int | None) -> Any:
        """`index` is the place in a list, or the key of a mapping."""
        check_time()
        self.values += 1
        if self.depth == 1:
            self.steps_depth = (
                1 if isinstance(index, int) else 2 if index and index.value in ("steps", "plan") else None
            )
        if self.depth > MAX_DEPTH:
            raise PlanTooLarge(TOO_DEEP)
        if index == MAX_STEPS and self.depth == self.steps_depth:
            raise PlanTooLarge(f"The plan has more than {MAX_STEPS:,} steps, which is the limit.")
        if self.values > MAX_YAML_VALUES:
            raise PlanTooLarge(f"The YAML holds more than {MAX_YAML_VALUES:,} keys and values. Send the plan as JSON.")
        return super().compose_node(parent, index)


class _YamlValues:
    """Converts YAML nodes. Only what JSON spells as a number is one, so `007`, `no`, `09:30` and dates stay text."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.remarks: list[str] = []
        self.room = MAX_PLAN_BYTES  # aliases can make a short text into a huge value

    def convert(self, node: Node) -> Json:
        line = node.start_mark.line + 1
        self.room -= 2 + (len(node.value) if isinstance(node.value, str) else 0)
        if self.room < 0:
            raise PlanTooLarge("The plan is larger than 1 MB once its aliases are expanded.")
        if not re.fullmatch(r"tag:yaml.org,2002:(?!binary|set)\w+", str(node.tag)):
            raise Unreadable(f"The YAML tag `{shorten(str(node.tag))}` at line {line} is not supported.")
        if isinstance(node, SequenceNode):
            return [self.convert(item) for item in node.value]
        if isinstance(node, MappingNode):
            return self._mapping(node)
        if str(node.tag).endswith(":str"):
            is_unquoted = isinstance(node, ScalarNode) and not node.style
            if is_unquoted and (cut := _UNMEANT_COMMENT.match(self.text, node.end_mark.index)):
                self.remarks.append(
                    f"At line {line}, YAML takes `{shorten(cut[1])}` for a comment, so it was left out. "
                    "To keep it, put the whole value in quotes."
                )
            return node.value
        if _NUMBER.fullmatch(node.value):
            return json.loads(node.value)
        return _WORDS.get(node.value.lower(), node.value)

    def _mapping(self, node: MappingNode) -> JsonObject:
        merged: JsonObject = {}
        own: JsonObject = {}
        for key, item in node.value:
            line, value = key.start_mark.line + 1, self.convert(item)
            if not isinstance(key.value, str):
                raise Unreadable(f"The key at line {line} is not text. Put the value in quotes.")
            if key.value in own:
                raise Unreadable(f"The key `{shorten(key.value)}` appears twice, at line {line}. Keep only one.")
            if str(key.tag).endswith(":merge") and isinstance(value, dict):
                merged |= value
            else:
                own[key.value] = value
        return merged | own
