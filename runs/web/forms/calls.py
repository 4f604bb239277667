"""The forms for an outside agent's call. Each names the revision that its person has seen."""

from dataclasses import replace

from django import forms

from runs.engine.toolkit.tool import Tool
from runs.engine.values import JsonObject, as_text
from runs.web.forms.base import NumberField, TextField
from runs.web.forms.fields import Field, as_browser_sends, fields_of
from runs.web.forms.runs import CommentForm

_LISTS_OF_A_PLAN = {
    "paths": "The files that the agent may then edit without asking. One pattern on each line.",
    "commands": "The commands that the agent may then run without asking. One pattern on each line.",
}


class RevisionForm(CommentForm):
    revision = NumberField()


class CallDecisionForm(RevisionForm):
    decision = forms.ChoiceField(
        choices=[(each, each) for each in ("allow", "deny")],
        error_messages=dict.fromkeys(("required", "invalid_choice"), "Choose what is to happen with the call."),
    )
    override = TextField()


class CallEditForm(RevisionForm):
    """`TypedArguments` reads its other fields, which depend on the tool."""

    override = TextField()
    despite = NumberField(required=False)  # a later revision, whose changes the person has been shown
    only_save = forms.BooleanField(required=False)


class PassageCommentForm(RevisionForm):
    block = NumberField(required=False)
    passage = TextField()


def fields_of_call(tool: Tool, args: JsonObject) -> list[Field]:
    fields = fields_of(tool, args)
    return [_of_plan(field, tool, args) for field in fields] if tool.plan_argument else fields


def _of_plan(field: Field, tool: Tool, args: JsonObject) -> Field:
    if field.name == tool.plan_argument:
        return replace(field, multiline=True, help="In Markdown. The agent goes on with this text.")
    entries = args.get(field.name) or []
    if field.name not in _LISTS_OF_A_PLAN or not isinstance(entries, list):
        return field
    text = as_browser_sends("\n".join(map(as_text, entries)))
    return replace(field, text=text, is_lines=True, multiline=True, help=_LISTS_OF_A_PLAN[field.name])
