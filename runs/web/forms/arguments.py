"""The fields for a call's arguments, with what was typed in them. One that was not touched keeps its value exactly."""

from collections.abc import Iterator
from dataclasses import replace

from django.http import QueryDict

from runs.engine.plans.syntax import parse_json
from runs.engine.plans.unreadable import Unreadable
from runs.engine.values import Json, JsonObject
from runs.errors import Refusal
from runs.web.forms.fields import Field, as_browser_sends

_REMOVED = object()


class TypedArguments:
    def __init__(self, opened: list[Field], args: JsonObject, posted: QueryDict) -> None:
        """`opened` and `args` are as they were when the form was opened."""
        self._opened, self._args, self._posted = opened, args, posted

    @property
    def fields(self) -> list[Field]:
        return [_holding(field, self._typed(field)) for field in self._opened]

    def applied_to(self, current: JsonObject) -> JsonObject:
        return {name: value for name, value in (current | dict(self._changes())).items() if value is not _REMOVED}

    def _typed(self, field: Field) -> str:
        return as_browser_sends(self._posted.get(f"arg.{field.name}", field.text))

    def _changes(self) -> Iterator[tuple[str, Json]]:
        for field in self._opened:
            text = self._typed(field)
            # An empty text can be meant, as for `new` in an edit that only deletes.
            may_be_empty = field.required and field.multiline and not field.is_json
            is_first_given = may_be_empty and f"arg.{field.name}" in self._posted and field.name not in self._args
            if text != field.text or is_first_given:
                yield field.name, _value(field, text) if text or may_be_empty or field.is_lines else _REMOVED


def _holding(field: Field, text: str) -> Field:
    """The field with this text whole, though it was typed for another tool's argument of the same name."""
    if text == field.text:
        return field
    has_lines = "\n" in text
    choices = tuple(dict.fromkeys([*field.choices, text])) if field.choices and not has_lines else ()
    return replace(field, text=text, choices=choices, multiline=field.multiline or has_lines)


def _value(field: Field, text: str) -> Json:
    if field.is_lines:
        return [line.strip() for line in text.split("\n") if line.strip()]
    if field.takes_null and text == "null":
        return None
    if not field.is_json:
        return text
    try:
        return parse_json(text)
    except Unreadable as error:
        if text.lstrip().startswith(("{", "[")):
            raise Refusal("unreadable_plan", f"`{field.name}` cannot be saved. {error}") from None
        return text  # a reference, or a mistake that the check will show at this field
