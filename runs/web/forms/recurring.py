"""The forms of saved plans, schedules and standing approvals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django import forms
from django.http import HttpRequest, QueryDict

from runs.engine.saved.inputs import MAX_INPUTS, Input, InputType
from runs.engine.values import Json, JsonObject, as_text
from runs.errors import Refusal
from runs.web.forms.base import ActionForm, NumberField, TextField, read_upload

_PREFIX = "input."
_OUT_OF_DATE = {"required": "This page is out of date. Reload it."}
# A choice needs its list, which the editor takes.
LIFTED_TYPES = (InputType.TEXT, InputType.INTEGER, InputType.NUMBER, InputType.DATE, InputType.PATH)


@dataclass(frozen=True)
class InputField:
    """One input of a saved plan, as a form shows it."""

    input: Input
    text: str

    @property
    def name(self) -> str:
        return _PREFIX + self.input.name

    @property
    def choices(self) -> Sequence[tuple[str, str]]:
        if self.input.type is InputType.BOOLEAN:
            return [("true", "Yes"), ("false", "No")]
        return [(each, each) for each in self.input.choices]

    @property
    def is_multiline(self) -> bool:
        return "\n" in self.text


def input_fields(inputs: Sequence[Input], values: Mapping[str, Json]) -> list[InputField]:
    given = ((each, values.get(each.name, each.default)) for each in inputs)
    return [InputField(each, "" if value is None else as_text(value)) for each, value in given]


def typed_inputs(posted: QueryDict) -> JsonObject:
    return {name.removeprefix(_PREFIX): posted[name] for name in posted if name.startswith(_PREFIX)}


def lifted_rows(posted: QueryDict) -> list[dict[str, str]]:
    """The rows in which a person has named a value of a run's plan that is to become an input."""
    columns = zip(*(posted.getlist(name) for name in ("value", "label", "type")), strict=False)
    rows = [{"value": value, "label": label.strip(), "type": kind} for value, label, kind in columns]
    return [row for row in rows if row["value"].strip() or row["label"]][: MAX_INPUTS + 1]


def lifted_inputs(rows: Sequence[Mapping[str, str]]) -> list[Input]:
    inputs = []
    for number, row in enumerate(rows, 1):
        if not (row["value"].strip() and row["label"] and row["type"] in LIFTED_TYPES):
            raise Refusal("invalid_input", f"Input {number} needs a value from the plan, a label and a type.")
        words = "".join(each if each.isascii() and each.isalnum() else " " for each in row["label"].lower()).split()
        name = "_".join(words)[:40]
        name = name if name[:1].isalpha() else f"input_{number}"
        inputs.append(
            Input(name=name, type=InputType(row["type"]), label=row["label"][:200], default=row["value"].strip())
        )
    return inputs


def posted_document(request: HttpRequest) -> str | bytes:
    """The uploaded file if there is one, and otherwise the text of the editor."""
    upload = request.FILES.get("file")
    return read_upload(upload) if upload else request.POST.get("document", "")


class SavedVersionForm(ActionForm):
    version = NumberField(error_messages=_OUT_OF_DATE)


class ScheduleForm(ActionForm):
    cron = TextField()
    zone = TextField()
    task = TextField()


class _StepsField(forms.Field):
    widget = forms.MultipleHiddenInput

    def clean(self, value: Sequence[str]) -> list[int]:
        return [number for number in map(NumberField().to_python, value) if number is not None]


class StandingForm(SavedVersionForm):
    until = forms.DateField(
        input_formats=["%Y-%m-%d"],
        error_messages=dict.fromkeys(("required", "invalid"), "Give the last day as a date, such as 2030-12-31."),
    )
    paths = TextField()
    steps = _StepsField()

    def clean_paths(self) -> list[str]:
        return str(self.cleaned_data["paths"]).splitlines()
