"""Find the one plan in a text: JSON or YAML among fences and prose, or else a list in Markdown."""

import json
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress

from runs.engine.deadline import OutOfTime, time_limit
from runs.engine.plans.markdown import CodeBlock, code_blocks
from runs.engine.plans.schema import MAX_DEPTH
from runs.engine.plans.sentences import plan_in_words
from runs.engine.plans.unreadable import TOO_DEEP, PlanTooLarge, Unreadable
from runs.engine.plans.yaml import parse_yaml
from runs.engine.text import odd_space_hint
from runs.engine.values import Json, JsonObject, shorten

# Unquoted `{steps:` counts too, or the list inside it would pass for the whole plan.
_JSON_START = re.compile(r"""\{\s*(?:"|'?(?:steps|plan)'?\s*:)|\[\s*[{"]""")
_FLOW_YAML = re.compile(r"\s*(?:\[\s*)?\{\s*'?\w+'?\s*:|\s*\[(?!\s*[{\"\[])[^\]]*\]\s*\Z|\s*\{\s*\}\s*\Z")
_STEP_FIELDS = ("id", "description", "purpose", "tool", "args", "args_json", "path", "depends_on", "expect", "for_each")
_STEP_FIELD = rf"""["']?(?:{"|".join(_STEP_FIELDS)})["']?:"""
# Followed by a numbered list, `steps:` is a label in Markdown. Followed by words, `plan:` is a title.
_STEPS_KEY = r"""(?:["']?steps["']?[ \t]*:|["']?plan["']?:(?=[ \t]*(?:[\[#]|$)))(?!\s*\d+[.)]\s)"""
_YAML_START = re.compile(
    rf"""^(?:{_STEPS_KEY}|["']?(?:result|explanation|left_out)["']?[ \t]*:|- |-$|---)""", re.MULTILINE
)
_YAML_STEPS = re.compile(rf"^{_STEPS_KEY}|^-\s+{_STEP_FIELD}|^- +\w+:.*\n(?: .*\n)*? +tool:", re.MULTILINE)
_INDENTED_YAML = re.compile(r"(?: *(?:#.*)?\n)*+ +(?:(?:steps|plan) *:|- )")
# What shows that JSON is meant as a plan, even if it is cut off. JSON in the sentence of a list item is not.
_JSON_PLAN = re.compile(
    r"""^(?! *+(?:[-*+]|\d+[.)]) ++[^{\[]).*?"""
    r"""(?:(?:["']|\{ *)(?:steps|plan)["']?\s*:\s*[\[{]|(?:["']|\{ *)(?:tool|purpose|args_json)["']?\s*:)"""
    r"""|^(?:- +\{|\[\s*\{)""",
    re.MULTILINE,
)
_DATA_LANGUAGES = ("", "json", "jsonc", "json5", "yaml", "yml")
_MAX_CODE_BLOCKS = 100
_PROSE_AFTER = re.compile(r"\n[ \t]*\n(?![\w\"']+[ \t]*:)\w")
READ_SECONDS = 8.0


def find_document(text: str, *, prose: bool = True) -> Json:
    try:
        with time_limit(READ_SECONDS):
            found = _documents(text, prose)
    except OutOfTime:
        raise PlanTooLarge("The text takes too long to read. Send the plan alone, as JSON.") from None
    except RecursionError:
        raise PlanTooLarge(TOO_DEEP) from None
    plans = [value for value in found if _looks_like_plan(value)] or found
    if not plans:
        raise Unreadable(
            'No plan was found. Give a list of steps in Markdown, or JSON or YAML such as {"steps": [...]}.'
        )
    if any(other != plans[0] for other in plans[1:]):
        raise Unreadable(f"The text holds {len(plans)} different plans. Keep only one.")
    return plans[0]


def parse_json(text: str) -> Json:
    """Parse a text that holds exactly one JSON value. Raises Unreadable."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise _json_fault(error, text) from None


def _looks_like_plan(value: Json) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, dict) for item in value)
    return isinstance(value, dict) and bool({"steps", "plan"} & value.keys())


def _documents(text: str, may_be_prose: bool) -> list[Json]:
    with suppress(Unreadable):
        if text.lstrip().startswith(("{", "[")):
            return [parse_json(text)]
    blocks, lines = code_blocks(text), text.split("\n")
    # An indented fence after YAML steps is inside a block of text, and belongs to that text.
    to_first_fence = lines[: blocks[0].first_line] if blocks else [""]
    if to_first_fence[-1].startswith(" ") and _is_yaml_plan("\n".join(to_first_fence)):
        return _unfenced(text)
    if found := [value for block in _with_plans(blocks) for value in _plans_in(block)]:
        return found
    for block in blocks:
        length = block.content.count("\n")
        lines[block.first_line : block.first_line + length] = [""] * length
    prose = "\n".join(lines)
    if not (_is_yaml_plan(prose) or _JSON_PLAN.search(prose)) and (in_words := plan_in_words(text)):
        if not may_be_prose:
            raise Unreadable('It is prose, and not a JSON object such as {"steps": [...]}.')
        return [in_words]
    return [value for block in _few(blocks) for value in _unfenced(block.padded)] or _unfenced(text)


def _is_yaml_plan(text: str) -> bool:
    return bool(_YAML_STEPS.search(textwrap.dedent(re.sub(r"(?m)^#.*", "", text))))


def _few(blocks: list[CodeBlock]) -> list[CodeBlock]:
    if len(blocks) > _MAX_CODE_BLOCKS:
        raise Unreadable("The text holds too many code blocks to tell which is the plan. Keep only one.")
    return blocks


def _with_plans(blocks: list[CodeBlock]) -> list[CodeBlock]:
    return _few([block for block in blocks if _is_yaml_plan(block.content) or _JSON_PLAN.search(block.content)])


def _plans_in(block: CodeBlock) -> list[Json]:
    """The plans in a code block. Quoted code and another program's `steps` are not plans."""
    try:
        return [value for value in _unfenced(block.padded) if _has_our_steps(value)]
    except Unreadable:
        if block.language in _DATA_LANGUAGES:
            raise
        return []


def _has_our_steps(value: Json) -> bool:
    if isinstance(value, dict):
        steps = value.get("steps", value.get("plan"))
        return _has_our_steps(steps) or (isinstance(steps, list) and all(isinstance(step, str) for step in steps))
    objects = [step for step in value if isinstance(step, dict)] if isinstance(value, list) else []
    return any("tool" in step or (step.keys() - {"id"} and step.keys() <= set(_STEP_FIELDS)) for step in objects)


def _part(text: str, start: int, end: int | None) -> str:
    """A slice of the text, after enough empty lines to keep the line numbers in messages true."""
    return "\n" * text.count("\n", 0, start) + text[start:end]


def _unfenced(text: str) -> list[Json]:
    if re.match(r"\s*[\[{][\[{\s]*[“„”]", text):
        raise Unreadable('The plan uses curly quotes. JSON needs straight ones (").')
    if _FLOW_YAML.match(text) or (_INDENTED_YAML.match(text) and not re.search(r"^[^\s#]", text, re.MULTILINE)):
        return [parse_yaml(text)]
    if (as_json := _JSON_START.search(text)) and not _is_inside_yaml(text, as_json.start()):
        return list(_json_values(text, as_json.start()))
    if as_yaml := _YAML_START.search(text):
        return [_block_yaml(text, _yaml_start(text, as_yaml))]
    return [parse_json(text)] if text.lstrip().startswith(("{", "[")) else []


def _is_inside_yaml(text: str, position: int) -> bool:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    if not line or not text[:position].strip():
        return False
    # A quoted key further on is the JSON's own.
    has_steps = any(key.start() < position or key[0][0] != '"' for key in _YAML_STEPS.finditer(text))
    return has_steps or line.startswith("- ")


def _block_yaml(text: str, start: int) -> Json:
    prose = _PROSE_AFTER.search(text, start)
    # Stopping at the prose must not drop steps that come after it.
    item = r"- +(?:\w+:|\{)" if _YAML_STEPS.search(text) else "- "
    if prose and re.search(rf"^ *{item}|^(?:steps|plan|result|left_out) *:", text[prose.end() :], re.MULTILINE):
        line = text.count("\n", 0, prose.end()) + 1
        raise Unreadable(f"The text at line {line} interrupts the plan. Remove it, or put the plan in a code fence.")
    return parse_yaml(_part(text, start, prose.start() if prose else None))


def _yaml_start(text: str, first: re.Match[str]) -> int:
    """Where the prose ends. A field before `steps`, even a misspelt one, is part of the plan."""
    field = re.search(r"^[a-z_]+:[ \t]+\S", text[: first.start()], re.MULTILINE)
    if field:
        return field.start()
    steps = _YAML_STEPS.search(text)
    after_bullets = steps and first[0].startswith("- ") and not steps[0].startswith("-")
    return steps.start() if steps and after_bullets else first.start()


def _json_values(text: str, start: int) -> Iterator[Json]:
    """Yield each top-level value. A broken one is an error, since reading on would take its parts for plans."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    while text[:start].rstrip().endswith("["):
        start = text.rindex("[", 0, start)
        if text.count("[", start, start + 4 * MAX_DEPTH) > MAX_DEPTH:
            raise PlanTooLarge(TOO_DEEP)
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
        return PlanTooLarge(TOO_DEEP)
    if not isinstance(error, json.JSONDecodeError):
        return Unreadable("The JSON holds a number with too many digits.")
    if not text.strip():
        return Unreadable("The JSON is empty.")
    where = f"line {error.lineno}, column {error.colno}"
    rest = text[error.pos :].strip()
    if not rest or error.msg.startswith("Unterminated"):
        return Unreadable(f"The JSON is cut off at {where}: its end is missing.")
    if rest.startswith(("]", "}")) and text[: error.pos].rstrip().endswith(","):
        return Unreadable(f"The JSON has a comma too many before {where}.")
    return Unreadable(f"The JSON cannot be read at {where}: {error.msg.removesuffix(' at')}.{odd_space_hint(text)}")
