"""What the forms behind buttons share. They only read a request: actions check rights, state and limits."""

from contextlib import suppress
from enum import StrEnum
from typing import Any

from django import forms
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest

from runs.engine.plans.schema import MAX_PLAN_BYTES
from runs.engine.text import NotText, decode
from runs.errors import Refusal


class ActionForm(forms.Form):
    @classmethod
    def read(cls, request: HttpRequest) -> dict[str, Any]:
        """The values that were posted. If one is wrong, the request is refused with that field's message."""
        form = cls(request.POST, request.FILES)
        if not form.is_valid():
            raise Refusal("invalid_request", str(next(iter(form.errors.values()))[0]))
        return form.cleaned_data


class TextField(forms.Field):
    """Optional text, exactly as it was typed. `CharField` would strip it, and refuse a NUL."""

    def clean(self, value: str | None) -> str:
        return value or ""


class NumberField(forms.Field):
    """A number that the page itself supplies, such as the version that it shows. Anything else counts as missing."""

    default_error_messages = {"required": "This page is out of date. Reload it to see where the run stands."}

    def to_python(self, value: str | None) -> int | None:
        return int(value) if value and value.isdecimal() and len(value) < 10 else None


class NumberIfSentField(NumberField):
    """It may be left out, but if it is sent it must be a number."""

    def clean(self, value: str | None) -> Any:
        return None if value is None else super().clean(value)


def read_upload(upload: "UploadedFile[bytes]") -> bytes:
    """Enough to hold the largest plan in any encoding, and to tell that a larger one is too large."""
    return bytes(upload.read(4 * MAX_PLAN_BYTES + 1))


def as_editor_text(source: str | bytes) -> str:
    """A browser cannot be handed a file back, so its text stands in for it."""
    with suppress(NotText):
        return source if isinstance(source, str) else decode(source).text
    return ""


def one_of(options: type[StrEnum], message: str) -> forms.TypedChoiceField:
    messages = {"required": message, "invalid_choice": message}
    return forms.TypedChoiceField(choices=[(each, each) for each in options], coerce=options, error_messages=messages)


def number_in_url(request: HttpRequest, name: str) -> int | None:
    return NumberField().to_python(request.GET.get(name))
