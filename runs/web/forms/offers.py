import re

from django.http import HttpRequest

from runs.actions.outside.accepting import Choice
from runs.errors import Refusal

_CHOICE = re.compile(rf"(?P<choice>{'|'.join(Choice)}):(?P<digest>[0-9a-f]{{64}})")


def choices_in(request: HttpRequest) -> dict[str, Choice]:
    """What was chosen for each offer, by its digest. One that is left to wait has an empty value."""
    values = (str(value) for name, value in request.POST.items() if name.startswith("tool.") and value)
    choices = {}
    for value in values:
        if not (found := _CHOICE.fullmatch(value)):
            raise Refusal("invalid_request", "This page is out of date. Reload it.")
        choices[found["digest"]] = Choice(found["choice"])
    return choices
