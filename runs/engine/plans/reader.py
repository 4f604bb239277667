"""The one way into a Plan, for models, files, pastes, forms and the API."""

import re

from pydantic import ValidationError

from runs.engine.plans.references import Path, steps_named
from runs.engine.plans.schema import MAX_DEPTH, MAX_PLAN_BYTES, MAX_STEPS, Plan
from runs.engine.plans.sentences import agent_step
from runs.engine.plans.syntax import find_document, parse_json
from runs.engine.plans.unreadable import TOO_DEEP, PlanTooLarge, Unreadable
from runs.engine.text import NotText, decode, repair, unix_lines
from runs.engine.values import Json, JsonObject, dumps, place, shorten

_TOO_LARGE = "The plan is larger than 1 MB. Split it into several runs."
# What models and people write in `left_out` where they mean an empty list.
_NOTHING = re.compile(r"(?:none|nothing(?: is left out)?|n/a|-)?\.?", re.IGNORECASE)
_EXPECTED = {
    "int_type": "must be a step's id, a whole number",
    "greater_than_equal": "must not be negative",
    "less_than_equal": "is too large for a step's id",
    "string_type": "must be text",
    "bool_type": "must be true or false",
    "dict_type": "must be an object with named arguments",
    "model_type": "must be an object",
    "tuple_type": "must be a list",
}


def read_plan(source: Json, *, prose: bool = True) -> Plan:
    """A plan from bytes, text, or data that is already parsed. Raises Unreadable.

    With `prose`, a list of sentences in a text is a plan too. In a model's reply it may be just a quote.
    """
    if isinstance(source, bytes | str):
        source = find_document(plan_text(source), prose=prose)
    if isinstance(source, list):
        source = {"steps": source}
    _check_count(source)
    _check_hashable(source, ())
    data = _plan(source)
    # Once more, for what `args_json` held, and before pydantic can turn NaN into null.
    _check_count(data)
    _check_hashable(data, ())
    try:
        plan = Plan.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise Unreadable(f"`{place(first['loc'])}` {_EXPECTED.get(first['type'], first['msg'])}.") from None
    if len(dumps(plan.data()).encode()) > MAX_PLAN_BYTES:
        raise PlanTooLarge(_TOO_LARGE)
    return plan


def plan_text(source: bytes | str) -> str:
    """The text of a file or a paste, within a plan's size. Raises Unreadable."""
    if isinstance(source, bytes):
        if len(source) > 4 * MAX_PLAN_BYTES:
            raise PlanTooLarge(_TOO_LARGE)
        try:
            source = decode(source).text
        except NotText as error:
            raise Unreadable(f"The plan {error}.") from None
    if len(repair(source).encode()) > MAX_PLAN_BYTES:
        raise PlanTooLarge(_TOO_LARGE)
    if not source.strip():
        raise Unreadable("The plan is empty.")
    return unix_lines(source.removeprefix("\ufeff"))


def _check_count(source: Json) -> None:
    """Refuse a plan with too many values before it is copied. Each value takes at least two bytes."""
    values = [source]
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
            if len(values) > MAX_PLAN_BYTES // 2:
                raise PlanTooLarge(_TOO_LARGE)


def _check_hashable(value: Json, path: Path) -> None:
    """Refuse the values that canonical JSON (RFC 8785) cannot hold, because the plan's hash is made from it."""
    if isinstance(value, dict | list):
        if len(path) >= MAX_DEPTH:
            raise PlanTooLarge(TOO_DEEP)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            _check_hashable(key, path)
            _check_hashable(item, (*path, key))
    elif isinstance(value, str) and repair(value) != value:
        raise Unreadable(f"`{place(path) or 'The plan'}` holds half of a Unicode character (a lone surrogate).")
    elif isinstance(value, int | float) and not abs(value) < 2**53:
        raise Unreadable(f"The number at `{place(path)}` cannot be kept exactly. Put it in quotes.")


def _plan(source: Json) -> JsonObject:
    if not isinstance(source, dict):
        raise Unreadable("A plan is an object with `steps`, or a list of steps.")
    plan = _given(source)
    if "steps" not in plan and isinstance(plan.get("plan"), list):
        plan["steps"] = plan.pop("plan")
    elif isinstance(plan.get("plan"), dict) and not plan.keys() & {"steps", *plan["plan"]}:
        plan |= _given(plan.pop("plan"))
    steps = plan.get("steps", [])
    if not isinstance(steps, list):
        raise Unreadable("`steps` must be a list.")
    if len(steps) > MAX_STEPS:
        raise PlanTooLarge(f"The plan has {len(steps):,} steps; the limit is {MAX_STEPS:,}.")
    if steps and all(isinstance(step, str) for step in steps):
        steps = [agent_step(number, text) for number, text in enumerate(steps, 1)]
    plan["steps"] = _numbered([_step(step, f"steps[{index}]") for index, step in enumerate(steps)])
    _wait_for_lists(plan["steps"])
    plan["result"] = _id(plan.get("result"))
    if plan.get("explanation") == "":
        del plan["explanation"]
    if left_out := _left_out(plan.pop("left_out", [])):
        plan["left_out"] = left_out
    return plan


def _left_out(source: Json) -> list[str]:
    sentences = source.splitlines() if isinstance(source, str) else source
    if not isinstance(sentences, list) or not all(isinstance(each, str) for each in sentences):
        raise Unreadable("`left_out` must be a list of sentences, one for each part of the task that is not done.")
    lines = (" ".join(each.split()) for each in sentences)
    return list(dict.fromkeys(line for line in lines if not _NOTHING.fullmatch(line)))


def _step(source: Json, where: str) -> JsonObject:
    if not isinstance(source, dict):
        raise Unreadable(f"`{where}` must be an object with a tool and its arguments.")
    step = _given(source)
    if isinstance(text := step.get("args_json"), str):
        step["args_json"] = _parsed(text.strip() or "{}", f"{where}.args_json")
    if isinstance(text := step.get("for_each"), str):  # a model, or a form, gives a list as JSON text
        text = text.strip()
        step = _given(step | {"for_each": _parsed(text, f"{where}.for_each") if text[:1] == "[" else text or None})
    for alias, name in (("purpose", "description"), ("args_json", "args")):
        if alias not in step:
            continue
        value = step.pop(alias)
        if step.setdefault(name, value) != value:
            raise Unreadable(f"`{where}` has both `{name}` and `{alias}`, and they differ. Keep only one.")
    if "path" in step and not {"tool", "args"} & step.keys():
        step |= {"tool": "read_file", "args": {"path": step.pop("path")}}
    needs = step.get("depends_on", [])
    step["depends_on"] = [_id(need) for need in (needs if isinstance(needs, list) else [needs])]
    if isinstance(step.get("expect"), dict):
        step["expect"] = _given(step["expect"]) or None
    return step | {"id": _id(step.get("id"))}


def _parsed(text: str, where: str) -> Json:
    try:
        return parse_json(text)
    except Unreadable as error:
        raise type(error)(f"In `{where}`: {error}") from None


def _wait_for_lists(steps: list[JsonObject]) -> None:
    """Make each loop wait for the steps that give its list.

    Plan adds the dependencies that arguments imply. It must not add these: a plan that 0.1.0 stored can hold `for_each`
    as an unknown field, and keeps its hash.
    """
    ids = {step["id"] for step in steps if isinstance(step["id"], int)}
    for step in steps:
        step["depends_on"] += ids & steps_named(step.get("for_each"))


def _numbered(steps: list[JsonObject]) -> list[JsonObject]:
    taken = {step["id"] for step in steps if isinstance(step["id"], int)}
    for number, step in enumerate(steps, 1):
        if step["id"] is None:
            if number in taken:
                name = shorten(str(step.get("description", "")), 40)
                raise Unreadable(f"`steps[{number - 1}]` ({name}) has no id, and {number} is taken. Give it one.")
            step["id"] = number
    return steps


def _given(fields: JsonObject) -> JsonObject:
    return {name: value for name, value in fields.items() if value is not None}


def _id(value: Json) -> Json:
    if isinstance(value, str) and re.fullmatch(r"[0-9]{1,15}", value.strip()):
        return int(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value
