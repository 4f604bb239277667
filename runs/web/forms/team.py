from django import forms

from runs.models import Role
from runs.web.forms.base import ActionForm, NumberField, TextField, one_of


class RoleForm(ActionForm):
    role = one_of(Role, f"Choose one of the roles: {', '.join(Role.values)}.")


class MemberForm(RoleForm):
    name = TextField()

    def clean_name(self) -> str:
        return str(self.cleaned_data["name"]).strip()


class _NamesField(forms.Field):
    widget = forms.MultipleHiddenInput

    def clean(self, value: list[str] | None) -> list[str]:
        return value or []


class GroupsForm(ActionForm):
    before = _NamesField()
    groups = _NamesField()
    new = TextField()


class ProjectMemberForm(RoleForm):
    user = NumberField(error_messages={"required": "Choose a person."})


class RemovalForm(ActionForm):
    open = forms.BooleanField(required=False)


class TokenForm(ActionForm):
    label = TextField()
    for_agent = forms.BooleanField(required=False)
