"""The typed inputs of a saved plan, and reading the values that people give for them."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, timedelta
from enum import StrEnum

from pydantic import BaseModel, ConfigDict, Field, StrictStr

from runs.engine.schemas import hint
from runs.engine.text import repair, unix_lines
from runs.engine.values import Json, JsonObject, as_text, shorten

MAX_INPUTS = 30
MAX_VALUE = 20_000
# After a `$`, this is the plan's own escape for a literal `${`.
PLACEHOLDER = re.compile(r"(?<!\$)\$\{inputs\.([^{}\n]{0,100})\}")
_DAYS_AGO = {"today": 0, "yesterday": 1}
_NUMBER = r"[-+]?[0-9]{1,15}(\.[0-9]{1,20})?(e-[0-9]{1,2})?"  # once it is stored, 0.00001 is 1e-05
_YES_OR_NO = {"true": True, "yes": True, "false": False, "no": False}


class BadInput(ValueError):
    """An input has a value that cannot be used, or stands where it could not be kept as data."""


class InputType(StrEnum):
    TEXT = "text"
    INTEGER = "integer"
    NUMBER = "number"
    BOOLEAN = "boolean"
    DATE = "date"
    CHOICE = "choice"
    PATH = "path"


class Input(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: StrictStr = Field(description="The plan uses it as `${inputs.NAME}`.", examples=["topic"])
    type: InputType = InputType.TEXT
    label: StrictStr = Field("", max_length=200, description="What the form calls it.")
    default: Json = Field(None, description="Without one, a value must be given.")
    choices: tuple[StrictStr, ...] = Field((), max_length=200, description="For the type `choice`.")

    @property
    def placeholder(self) -> str:
        return f"${{inputs.{self.name}}}"

    @property
    def title(self) -> str:
        return self.label or self.name.replace("_", " ").capitalize()

    @property
    def is_free(self) -> bool:
        """Whether whoever starts the plan can make it hold any character."""
        return self.type in (InputType.TEXT, InputType.PATH)

    @property
    def example(self) -> Json:
        """A value with which the plan can be tried."""
        examples = {InputType.BOOLEAN: True, InputType.DATE: "today", InputType.CHOICE: next(iter(self.choices), "")}
        return self.read(examples.get(self.type, "1") if self.default is None else self.default)

    def read(self, given: Json) -> Json:
        """The value in its type, from JSON or from the text of a form. Raises BadInput."""
        text = "" if given is None else as_text(given)
        if not text.strip():
            raise BadInput(f"The input `{self.name}` needs a value.")
        try:
            if isinstance(given, dict | list):
                raise ValueError("one value, not a list or an object")
            return self._typed(text)
        except ValueError as error:
            raise BadInput(f"The input `{self.name}` must be {error}. It was given `{shorten(text)}`.") from None

    def _typed(self, text: str) -> Json:
        word = text.strip()
        match self.type:
            case InputType.INTEGER:
                return int(_matching(r"[-+]?[0-9]{1,15}", word, "a whole number, such as 1200"))
            case InputType.NUMBER:
                number = float(_matching(_NUMBER, word, "a number, such as 1200.5"))
                return int(number) if number.is_integer() else number
            case InputType.BOOLEAN:
                return _YES_OR_NO[_matching("|".join(_YES_OR_NO), word.lower(), "true or false")]
            case InputType.DATE:
                return word.lower() if word.lower() in _DAYS_AGO else _date(word).isoformat()
            case InputType.CHOICE:
                if text not in self.choices:
                    raise ValueError("one of " + shorten(", ".join(f"`{each}`" for each in self.choices), 200))
                return text
            case InputType.PATH:
                if word.startswith(("/", "~")) or "\\" in word or ".." in word.split("/") or not word.isprintable():
                    raise ValueError("a path inside the workspace, with `/` between its folders and no `..`")
                return _text(word)
            case InputType.TEXT:
                return _text(unix_lines(text))


def _matching(pattern: str, word: str, wanted: str) -> str:
    if not re.fullmatch(pattern, word):
        raise ValueError(wanted)
    return word


def _date(word: str) -> date:
    try:
        return date.fromisoformat(word)
    except ValueError:
        raise ValueError("a date such as 2030-12-31, or `today` or `yesterday`") from None


def _text(text: str) -> str:
    if len(text) > MAX_VALUE:
        raise ValueError(f"at most {MAX_VALUE:,} characters long")
    if "\0" in text or repair(text) != text:
        raise ValueError("text without NUL or half of a Unicode character")
    return text


def check_inputs(inputs: Sequence[Input]) -> None:
    """Raises BadInput if one of them is not declared properly."""
    if len(inputs) > MAX_INPUTS:
        raise BadInput(f"There are {len(inputs):,} inputs; the limit is {MAX_INPUTS}.")
    for place, each in enumerate(inputs):
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", each.name):
            raise BadInput(
                f"`{shorten(each.name)}` cannot be an input's name. Use up to 40 small letters, digits and `_`, "
                "beginning with a letter."
            )
        if any(other.name == each.name for other in inputs[:place]):
            raise BadInput(f"Two inputs are called `{each.name}`. Give each its own name.")
        if bool(each.choices) != (each.type is InputType.CHOICE):
            raise BadInput(f"The input `{each.name}` needs both the type `choice` and `choices`, or neither.")
        for value in (*each.choices, *([] if each.default is None else [each.default])):
            each.read(value)


def read_values(inputs: Sequence[Input], given: Mapping[str, Json]) -> JsonObject:
    """A value for each input, with defaults for those that are not given. Raises BadInput."""
    names = [each.name for each in inputs]
    if (unknown := next((name for name in given if name not in names), None)) is not None:
        raise BadInput(f"This plan has no input `{shorten(unknown)}`{hint(unknown, names)}.")
    return {each.name: each.read(given.get(each.name, each.default)) for each in inputs}


def on_day(inputs: Sequence[Input], values: Mapping[str, Json], day: date) -> JsonObject:
    """The values with real dates in place of `today` and `yesterday`."""
    relative = (each.name for each in inputs if each.type is InputType.DATE and values[each.name] in _DAYS_AGO)
    return dict(values) | {name: (day - timedelta(days=_DAYS_AGO[values[name]])).isoformat() for name in relative}
