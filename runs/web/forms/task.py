"""The task box."""

from django import forms

from runs.engine.planners.modes import Mode
from runs.engine.planners.searches import scheduling
from runs.engine.values import JsonObject, dumps
from runs.errors import Refusal
from runs.web.forms.base import NumberField, TextField, as_editor_text, read_upload


class TaskForm(forms.Form):
    """It is always valid. What is wrong with a task or a plan is found when it is submitted."""

    example = NumberField(required=False)
    task = TextField()
    project = TextField()
    mode = TextField()
    plan = TextField()
    file = forms.Field(required=False, widget=forms.FileInput)  # An empty file gets the plan reader's message.
    alternatives = NumberField(required=False)
    check = TextField()
    preview = forms.BooleanField(required=False)
    empty = forms.BooleanField(required=False)
    schedule = forms.BooleanField(required=False)

    def clean_mode(self) -> Mode:
        return Mode(self.cleaned_data["mode"]) if self.cleaned_data["mode"] in set(Mode) else Mode.PLAN

    def clean_preview(self) -> bool:
        """A tree search is not previewed: people steer it, and approve its cost first."""
        return self.cleaned_data["preview"] and self.cleaned_data["mode"] is not Mode.TREE

    def clean_file(self) -> bytes | None:
        return read_upload(self.cleaned_data["file"]) if self.cleaned_data["file"] else None

    def clean(self) -> JsonObject:
        """A schedule that a person fills in needs no planner, and no words."""
        typed = self.cleaned_data
        if typed["schedule"]:
            return typed | {"task": typed["task"].strip() or "Schedule meetings", "mode": Mode.PLAN, "preview": False}
        return typed

    def given_plan(self) -> str | bytes | None:
        """None if the planner is to write it."""
        pasted, upload, is_empty = (self.cleaned_data[name] for name in ("plan", "file", "empty"))
        schedule = dumps(scheduling()) if self.cleaned_data["schedule"] else None
        offered = (pasted if pasted.strip() else None, upload, '{"steps": []}' if is_empty else None, schedule)
        given = [each for each in offered if each is not None]
        if len(given) > 1:
            raise Refusal("two_plans", "Paste a plan, upload one, or start from an empty one, but only one of these.")
        return given[0] if given else None

    def for_alternatives(self) -> JsonObject:
        """These fields are sent whatever the mode."""
        names = ("alternatives", "check") if self.cleaned_data["mode"] is Mode.ALTERNATIVES else ()
        return {name: self.cleaned_data.get(name) for name in names}

    def as_typed(self) -> JsonObject:
        """What to fill the box with again."""
        typed = {name: self.cleaned_data[name] for name in ("task", "mode", "plan")} | self.for_alternatives()
        typed["without_preview"] = not self.data.get("preview")
        typed["plan"] = typed["plan"] or as_editor_text(self.cleaned_data["file"] or b"")
        return typed
