"""Turning the values in a run's plan into the inputs of a saved plan."""

import re
from collections.abc import Sequence

from runs.engine.plans import references
from runs.engine.plans.schema import Plan
from runs.engine.saved.inputs import BadInput, Input
from runs.engine.values import Json, JsonObject, as_text, shorten

_LONGEST_SUGGESTION = 80


def suggestions(plan: Plan) -> list[str]:
    """The short values of the plan's arguments, which are the likely inputs."""
    values = (value for step in plan.steps for value in step.args.values() if not isinstance(value, dict | list | bool))
    texts = (text for text in map(as_text, values) if 0 < len(text) <= _LONGEST_SUGGESTION)
    return list(dict.fromkeys(text for text in texts if "${" not in text and "\n" not in text))


def with_inputs(task: str, plan: Plan, inputs: Sequence[Input]) -> JsonObject:
    """A saved plan's `task` and `plan`, in which each input stands wherever its default did. Raises BadInput."""
    by_text = {as_text(each.default): each for each in inputs}
    values = "|".join(map(re.escape, sorted(by_text, key=len, reverse=True))) or "(?!)"
    # References are matched only so that they are passed over. A value counts only where it is no part of a word.
    pattern = re.compile(rf"\$\{{(?:steps|item)[^{{}}\n]*\}}|(?<![^\W_])(?<!\$)(?P<value>{values})(?![^\W_])")
    found: set[str] = set()

    def placeholder(text: str) -> str:
        found.add(by_text[text].name)
        return by_text[text].placeholder

    def in_words(text: str) -> str:
        return pattern.sub(lambda match: placeholder(match["value"]) if match["value"] else match[0], text)

    def in_argument(value: Json, name: str) -> Json:
        if isinstance(value, dict):
            return {key: in_argument(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [in_argument(item, name) for item in value]
        if not isinstance(value, str):
            return placeholder(as_text(value)) if as_text(value) in by_text else value
        text = in_words(re.sub(r"(?<!\$)\$\{(?=inputs\.)", "$${", value))
        # In a command, single quotes would keep a variable from being filled in.
        return re.sub(r"'(\$\{inputs\.\w+\})'", r"\1", text) if name == "command" else text

    steps = [step.data() | {"args": in_argument(step.args, "")} for step in plan.steps]
    if missing := next((each for each in inputs if each.name not in found), None):
        raise BadInput(
            f"No argument of the plan holds `{shorten(as_text(missing.default))}`, or another input has taken it. "
            f"For the input `{shorten(missing.name)}`, copy a value from one of the steps."
        )
    _require_same_spelling(suggestions(plan), list(by_text))
    for step in steps:
        step |= references.each_string(
            {name: step[name] for name in ("description", "expect") if name in step}, lambda text, _: in_words(text)
        )
    return {"task": in_words(task), "plan": plan.data() | {"steps": steps}}


def _require_same_spelling(arguments: Sequence[str], named: Sequence[str]) -> None:
    """Someone who names the task's `TODO` most likely means a search's `todo` too, and that would stay as it is."""
    inside_others = {text.casefold(): text for text in named if text not in arguments}
    for argument in arguments:
        if argument not in named and (text := inside_others.get(argument.casefold())):
            raise BadInput(
                f"A step has `{argument}`, which differs from `{text}` in letter case and so would never change. "
                f"Give `{argument}` as the value, or make an input of each."
            )
