"""The forms for the planner's question, and the follow-up box."""

from django import forms

from runs.web.forms.base import ActionForm, NumberField, TextField


class AnswerForm(ActionForm):
    question = NumberField()
    answer = TextField()


class DisclosureForm(ActionForm):
    event = NumberField()


class FollowUpForm(ActionForm):
    task = TextField()
    preview = forms.BooleanField(required=False)
