"""The forms of a run's page: decisions, comments, edits and steering."""

import re
from typing import Any

from django import forms

from runs.actions.decisions import Decision
from runs.engine.toolkit.thoughts import Action
from runs.web.forms.base import ActionForm, NumberField, NumberIfSentField, TextField, one_of


class CommentForm(ActionForm):
    comment = TextField()


class LineCommentForm(CommentForm):
    file = TextField()  # the digest of its change
    line = forms.RegexField(
        r"\A(old|new) [0-9]{1,9}\Z", error_messages=dict.fromkeys(("required", "invalid"), "Choose a line.")
    )

    def clean_line(self) -> tuple[str, int]:
        side, number = self.cleaned_data["line"].split()
        return side, int(number)


class VersionForm(ActionForm):
    version = NumberField()  # the one that the person has seen


class ReviewForm(VersionForm, CommentForm):
    override = forms.Field(required=False)  # None if no override is asked for, and empty if it lacks its reason
    preview = forms.Field(required=False)  # the hash of the one that the person has seen; None to approve without one


class ResumeForm(ActionForm):
    version = NumberField(required=False)


class StepDecisionForm(ResumeForm, CommentForm):
    decision = one_of(Decision, "Choose what is to happen with the step.")
    attempt = NumberField()
    item = NumberField(required=False)


class AttemptsField(NumberField):
    """Steps, each with the attempt that the page shows, as in `2:1 3:1`."""

    def to_python(self, value: str | None) -> Any:
        pairs = [re.fullmatch(r"([0-9]{1,9}):([0-9]{1,9})", each) for each in (value or "").split()]
        attempts = {int(pair[1]): int(pair[2]) for pair in pairs if pair}
        return attempts if len(attempts) == len(pairs) else None


class ConfirmTogetherForm(VersionForm, CommentForm):
    attempts = AttemptsField()


class OpenedStepForm(ActionForm):
    """The versions that a step's form knows of. `StepForm` reads its other fields, which depend on the tool."""

    opened = NumberIfSentField()
    version = NumberIfSentField()
    despite = NumberField(required=False)  # the version whose conflicting changes the person has been shown


class LeftOutForm(ActionForm):
    left_out = TextField()


class PlanTextForm(ActionForm):
    plan = TextField()


class SavePlanTextForm(VersionForm, PlanTextForm):
    """`version` is always the one that the text began as. `replace` is a later one that the person has been shown."""

    replace = NumberField(required=False)


class SteerForm(ActionForm):
    action = one_of(Action, "Choose what is to happen with the thought.")
    text = TextField()


class HoldForm(ActionForm):
    held = forms.NullBooleanField()
    each_level = forms.NullBooleanField()
