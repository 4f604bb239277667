"""Find the one JSON or YAML document in a text, among fences and prose."""

import json
import re
from collections.abc import Iterator

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from runs.engine.plans.schema import MAX_DEPTH, MAX_PLAN_BYTES
from runs.engine.values import Json, JsonObject, shorten


class Unreadable(ValueError):
    """The text is not a plan. The message says why, and where."""


class TooLarge(Unreadable):
    pass


_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})[ \t]*[\w+-]*[ \t]*$", re.MULTILINE)
_JSON_START = re.compile(r'\{\s*"|\[\s*[{"]')
_YAML_START = re.compile(r"^(?:[\"']?(?:steps|result|explanation)[\"']?[ \t]*:|- |-$|---)", re.MULTILINE)
_YAML_STEPS = re.compile(r"^[\"']?steps[\"']?[ \t]*:|^- +\w+:", re.MULTILINE)
_PROSE_AFTER = re.compile(r"\n[ \t]*\n(?![\w\"']+[ \t]*:)\w")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
TOO_DEEP = f"The plan is nested more than {MAX_DEPTH} levels deep."


def find_document(text: str) -> Json:
    try:
        found = list(_documents(text))
    except RecursionError:
        raise TooLarge(TOO_DEEP) from None
    plans = [value for value in found if _looks_like_plan(value)] or found[:1]
    if not plans:
        raise Unreadable('No plan was found. Give JSON or YAML such as {"steps": [...]}.')
    if any(other != plans[0] for other in plans[1:]):
        raise Unreadable(f"The text holds {len(plans)} different plans. Keep only one.")
    return plans[0]


def parse_json(text: str) -> Json:
    """Exactly one JSON value."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise _json_fault(error, text) from None


def _looks_like_plan(value: Json) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and "steps" in value


def _documents(text: str) -> Iterator[Json]:
    fences = list(_FENCE.finditer(text))
    # A fence inside a YAML block of text belongs to that text.
    if fences and not _YAML_STEPS.search(text, 0, fences[0].start()) and not _JSON_START.match(text.lstrip()):
        for start, end in _fenced(fences, len(text)):
            # Padding keeps the line numbers in messages true.
            yield from _unfenced("\n" * text.count("\n", 0, start) + text[start:end])
    else:
        yield from _unfenced(text)


def _fenced(fences: list[re.Match[str]], length: int) -> Iterator[tuple[int, int]]:
    if len(fences) > 100:
        raise Unreadable("The text holds too many code blocks to tell which is the plan. Keep only one.")
    opening = None
    for fence in fences:
        if opening is None:
            opening = fence
        elif fence[0].rstrip() == opening[0][: opening.end(1) - opening.start()]:
            yield opening.end(), fence.start()
            opening = None
    if opening:
        yield opening.end(), length


def _unfenced(text: str) -> Iterator[Json]:
    as_json, as_yaml = _JSON_START.search(text), _YAML_START.search(text)
    steps = _YAML_STEPS.search(text)
    stripped = text.lstrip()
    if re.match(r"[\[{\s]*[“„”]", stripped):
        raise Unreadable('The plan uses curly quotes. JSON needs straight ones (").')
    if as_json and not (steps and (steps.start() < as_json.start() or not stripped.startswith(("{", "[")))):
        yield from _json_values(text, as_json.start())
    elif stripped.startswith(("{", "[")):
        yield _yaml(text)
    elif as_yaml:
        start = _yaml_start(text, as_yaml, steps)
        end = _PROSE_AFTER.search(text, start)
        yield _yaml("\n" * text.count("\n", 0, start) + text[start : end.start() if end else None])
    elif re.match(r"steps\s*:|- ", stripped):
        yield _yaml(text)


def _yaml_start(text: str, first: re.Match[str], steps: re.Match[str] | None) -> int:
    """Where the prose ends. A field before `steps`, even a misspelt one, is part of the plan."""
    field = re.search(r"^[a-z_]+:[ \t]+\S", text[: first.start()], re.MULTILINE)
    if field:
        return field.start()
    is_bullet = first[0].startswith("- ")
    return steps.start() if steps and is_bullet and not steps[0].startswith("-") else first.start()


def _json_values(text: str, start: int) -> Iterator[Json]:
    """Each top-level value. A broken one is an error: reading on would mistake its parts for the whole."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    while text[:start].rstrip().endswith("["):
        start = text.rindex("[", 0, start)
        if text.count("[", start, start + 4 * MAX_DEPTH) > MAX_DEPTH:
            raise TooLarge(TOO_DEEP)
    while True:
        try:
            value, end = decoder.raw_decode(text, start)
        except ValueError as error:
            raise _json_fault(error, text) from None
        if stray := re.compile(r'\s*(?:[\]}]|,\s*["{\[])').match(text, end):
            raise _json_fault(json.JSONDecodeError("The brackets do not match", text, stray.end() - 1), text)
        yield value
        following = _JSON_START.search(text, end)
        if not following:
            return
        start = following.start()


def _without_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
    found: JsonObject = {}
    for key, value in pairs:
        if key in found:
            beside = shorten(json.dumps(found, ensure_ascii=False))
            raise Unreadable(f"The key `{shorten(key)}` appears twice in {beside}. Keep only one.")
        found[key] = value
    return found


def _json_fault(error: Exception, text: str) -> Unreadable:
    if isinstance(error, Unreadable):
        return error
    if isinstance(error, RecursionError):
        return TooLarge(TOO_DEEP)
    if not isinstance(error, json.JSONDecodeError):
        return Unreadable("The JSON holds a number with too many digits.")
    where = f"line {error.lineno}, column {error.colno}"
    rest = text[error.pos :].strip()
    if not rest or error.msg.startswith("Unterminated"):
        return Unreadable(f"The JSON is cut off at {where}: its end is missing.")
    if rest.startswith(("]", "}")) and text[: error.pos].rstrip().endswith(","):
        return Unreadable(f"The JSON has a comma too many before {where}.")
    return Unreadable(f"The JSON cannot be read at {where}: {error.msg.removesuffix(' at')}.")


def _yaml(text: str) -> Json:
    try:
        nodes = [n for n in YAML(typ="safe", pure=True).compose_all(text) if n.value != ""]
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise Unreadable(f"The YAML cannot be read{where}: {error.problem or error.context}.") from None
    except (YAMLError, ValueError, AssertionError, OverflowError) as error:
        raise Unreadable(f"The YAML cannot be read: {shorten(str(error), 120)}") from None
    if len(nodes) != 1:
        raise Unreadable(f"The YAML holds {len(nodes)} documents. A plan is exactly one.")
    return _YamlValues().convert(nodes[0])


class _YamlValues:
    """Only what JSON spells as a number is one, so `007`, `no`, `09:30` and dates stay text."""

    def __init__(self) -> None:
        self.room = MAX_PLAN_BYTES  # aliases can make a short text into a huge value

    def convert(self, node: Node) -> Json:
        line = node.start_mark.line + 1
        self.room -= 2 + (len(node.value) if isinstance(node.value, str) else 0)
        if self.room < 0:
            raise TooLarge("The plan is larger than 1 MB once its aliases are expanded.")
        if not re.fullmatch(r"tag:yaml.org,2002:(?!binary|set)\w+", str(node.tag)):
            raise Unreadable(f"The YAML tag `{shorten(str(node.tag))}` at line {line} is not supported.")
        if isinstance(node, SequenceNode):
            return [self.convert(item) for item in node.value]
        if isinstance(node, MappingNode):
            return self._mapping(node)
        if str(node.tag).endswith(":str"):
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
