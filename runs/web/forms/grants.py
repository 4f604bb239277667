"""The form for "allow calls like this". A value that was not touched stays exactly what the call has."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date

from django.http import QueryDict
from pydantic import ValidationError

from runs.engine.checks.planned import PlannedCall
from runs.engine.grants.patterns import ANYTHING, ArgumentPattern, CallPattern, Match
from runs.engine.grants.suggesting import suggested
from runs.engine.plans.syntax import parse_json
from runs.engine.plans.unreadable import Unreadable
from runs.engine.values import Json, as_text, shorten
from runs.errors import Refusal
from runs.web.forms.fields import as_browser_sends

_ABSENT = "absent"
_LABELS = {
    Match.EXACT: "Exactly",
    Match.PATH: "A path that fits",
    Match.COMMAND: "A command that fits",
    Match.ANY: "Anything",
    _ABSENT: "Must not be given",
}
_LONGEST_UNUSED = 2_000  # of a value that the form holds only in case someone wants it to be exact
_MOST_ROWS = 6


@dataclass(frozen=True)
class ArgumentField:
    name: str
    choices: list[tuple[str, str]]
    match: str
    text: str

    @property
    def rows(self) -> int:
        return min(self.text.count("\n") + 2 + len(self.text) // 50, _MOST_ROWS)


class GrantForm:
    def __init__(self, call: PlannedCall, posted: QueryDict) -> None:
        self._call, self._posted = call, posted
        self._suggested = suggested(call).args
        self._schemas = call.tool.input_schema.get("properties", {})
        self.fields = [self._field(name) for name in {**self._suggested, **self._schemas}]
        self.is_lasting = posted.get("lasts") == "until"
        self.typed_day = posted.get("until", "")

    def _field(self, name: str) -> ArgumentField:
        first = self._suggested.get(name)
        text = as_text(self._call.given.get(name, ""))
        if first and first.match in (Match.PATH, Match.COMMAND):
            text = first.value
        elif first == ANYTHING and len(text) > _LONGEST_UNUSED:
            text = ""
        match = self._posted.get(f"match.{name}", first.match if first else _ABSENT)
        choices = [(each, _LABELS[each]) for each in self._matches(name)]
        return ArgumentField(name, choices, match, self._posted.get(f"value.{name}", text))

    def _matches(self, name: str) -> list[str]:
        tool = self._call.tool
        absent = [] if name in tool.input_schema.get("required", ()) else [_ABSENT]
        if name == tool.command_argument:
            return [Match.COMMAND, Match.EXACT, *absent]
        shaped = {"string": [Match.PATH, Match.COMMAND], "array": [Match.PATH]}.get(self._type(name), [])
        return [Match.EXACT, *shaped, Match.ANY, *absent]

    def _type(self, name: str) -> str:
        if name in self._call.given:
            value = self._call.given[name]
            return "string" if isinstance(value, str) else "array" if isinstance(value, list) else ""
        schema = self._schemas.get(name)
        return str(schema.get("type", "")) if isinstance(schema, dict) else ""

    def pattern(self) -> CallPattern:
        args = {field.name: self._argument(field) for field in self.fields if field.match != _ABSENT}
        return CallPattern(tool=self._call.tool.name, args=args)

    def _argument(self, field: ArgumentField) -> ArgumentPattern:
        name, text = shorten(field.name), as_browser_sends(field.text)
        if field.match not in dict(field.choices):
            raise Refusal("invalid_request", f"Choose what `{name}` may be.")
        if field.match == Match.ANY:
            return ANYTHING
        if field.match == Match.EXACT:
            return ArgumentPattern(match=Match.EXACT, value=self._exact(field.name, text))
        if not (lines := list(dict.fromkeys(filter(None, map(str.strip, text.split("\n")))))):
            raise Refusal("invalid_request", f"Write a pattern for `{name}`, or several with one on each line.")
        try:
            return ArgumentPattern(match=Match(field.match), value=lines)
        except ValidationError as error:
            raise Refusal("invalid_request", str(error.errors()[0]["ctx"]["error"])) from None

    def _exact(self, name: str, text: str) -> Json:
        given = self._call.given
        if name in given and text == as_browser_sends(as_text(given[name])):
            return given[name]
        if self._type(name) == "string":
            return text
        try:
            return parse_json(text)
        except Unreadable:
            advice = 'Write it as JSON, such as 3, true or "text".'
            raise Refusal("invalid_request", f"The value of `{shorten(name)}` cannot be read. {advice}") from None

    def last_day(self) -> date:
        with suppress(ValueError):
            return date.fromisoformat(self.typed_day.strip())
        raise Refusal("invalid_request", "Choose the grant's last day.")
