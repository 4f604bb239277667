"""What a search asks for, read from a URL."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.db.models import Q

from runs.audit.search import terms
from runs.audit.search.terms import Facet, Group, term
from runs.errors import Refusal
from runs.models import EventKind, Project, RunOutcome, RunStatus, User
from runs.web.forms.event_names import kind_choices

_YEARS = range(2000, 2200)
_LONGEST = 200
GROUPS = {Group.DECISIONS: "Decisions", Group.OVERRIDES: "Overrides", Group.SYSTEM: "System"}


@dataclass(frozen=True)
class Criteria:
    q: str = ""
    project: str = ""
    person: str = ""
    tool: str = ""
    file: str = ""
    status: str = ""
    outcome: str = ""
    kind: str = ""
    run: int | None = None
    since: date | None = None
    until: date | None = None
    page: int = 1

    @property
    def content_terms(self) -> set[str]:
        """The search terms that only the index can answer."""
        found = terms.words(self.q)
        found |= {terms.tool(self.tool)} if self.tool else set()
        return found | ({terms.file(self.file)} if self.file else set())

    @property
    def all_terms(self) -> set[str]:
        named = {Facet.PERSON: self.person, Facet.KIND: self.kind}
        return self.content_terms | {term(facet, value) for facet, value in named.items() if value}

    def dates(self, column: str) -> Q:
        """A condition on the column for the period, in whole days of UTC with both ends included."""
        bounds = {"gte": self.since, "lt": self.until and self.until + timedelta(days=1)}
        return Q(**{f"{column}__{how}": datetime.combine(day, time(), UTC) for how, day in bounds.items() if day})

    @property
    def query(self) -> str:
        """The query string that shows the same search from its first page. Empty if nothing is filtered."""
        return urlencode({name: value for name, value in vars(self).items() if value and name != "page"})


def _text(label: str, placeholder: str) -> forms.CharField:
    return forms.CharField(
        label=label,
        required=False,
        max_length=_LONGEST,
        widget=forms.TextInput({"placeholder": placeholder, "spellcheck": "false"}),
        error_messages={
            "max_length": f"Use at most {_LONGEST} characters.",
            "null_characters_not_allowed": "Take out the NUL character.",
        },
    )


def _choice(label: str, choices: list[Any]) -> forms.ChoiceField:
    messages = {"invalid_choice": "There is no `%(value).40s`. Choose one from the list."}
    return forms.ChoiceField(label=label, required=False, choices=[("", "Any"), *choices], error_messages=messages)


def _number(label: str, most: int) -> forms.IntegerField:
    messages = dict.fromkeys(("invalid", "min_value", "max_value"), f"Give a whole number from 1 to {most:,}.")
    return forms.IntegerField(label=label, required=False, min_value=1, max_value=most, error_messages=messages)


def _plausible(day: date) -> None:
    if day.year not in _YEARS:
        raise forms.ValidationError(f"Give a year from {_YEARS[0]} to {_YEARS[-1]}.")


def _date(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        validators=[_plausible],
        widget=forms.DateInput({"type": "date"}),
        error_messages={"invalid": "Give a date that exists, as in 2026-01-31."},
    )


def _kinds(*groups: Group) -> list[Any]:
    return [*((group.value, GROUPS[group]) for group in groups), *kind_choices(of_system=Group.SYSTEM in groups)]


class PeriodForm(forms.Form):
    """`projects` are those to choose from. With only one, pages do not offer the choice."""

    project = _choice("Project", [])
    since = _date("From")
    until = _date("To")

    def __init__(self, query: Mapping[str, str], projects: Sequence[Project]) -> None:
        super().__init__(dict(query.items()), label_suffix="", auto_id="filter-%s")
        self.fields["project"] = _choice("Project", [(each.name, each.name) for each in projects])
        self.offers_projects = len(projects) > 1

    @property
    def filters(self) -> list[forms.BoundField]:
        """The fields to show, beside those for words and for the project."""
        return [field for field in self if field.name not in ("q", "project", "page")]

    @property
    def project_query(self) -> str:
        """For a link to another page that keeps the chosen project. Empty if none is chosen."""
        criteria = self.criteria
        return f"?{Criteria(project=criteria.project).query}" if criteria and criteria.project else ""

    def clean(self) -> None:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if since and until and until < since:
            self.add_error("until", f"This is before {since}, where the period begins.")

    @property
    def criteria(self) -> Criteria | None:
        """The criteria, or None if the form has errors."""
        return Criteria(**{n: value for n, value in self.cleaned_data.items() if value}) if self.is_valid() else None

    def valid_criteria(self) -> Criteria:
        """The criteria, or a Refusal. This is for a download, which has no form to show errors in."""
        if criteria := self.criteria:
            return criteria
        raise Refusal("invalid_filter", " ".join(f"{field.label}: {error}" for field in self for error in field.errors))


class RunForm(PeriodForm):
    field_order = ["q", "project", "person", "tool", "file", "status", "outcome", "kind"]

    q = _text("Text", "Words in a task, plan, comment, output or error")
    person = _text("Person", "Anyone")
    tool = _text("Tool", "Any")
    file = _text("File or folder", "Any")
    status = _choice("Run status", RunStatus.choices)
    outcome = _choice("Outcome", RunOutcome.choices)
    kind = _choice("Kind of event", _kinds(Group.DECISIONS, Group.OVERRIDES))
    page = _number("Page", 999_999)

    def clean_q(self) -> str:
        text: str = self.cleaned_data["q"]
        if text and not terms.words(text):
            raise forms.ValidationError("Only letters and digits are searched. Give a word or a number.")
        return text

    def clean_person(self) -> str:
        """The name as its user spells it, unless two users differ only in letter case."""
        name = User.normalize_username(self.cleaned_data["person"])
        alike = list(User.objects.filter(username__iexact=name).values_list("username", flat=True)) if name else []
        return alike[0] if len(alike) == 1 else name


class EventForm(RunForm):
    kind = _choice("Kind of event", _kinds(*Group))
    run = _number("Run", 999_999_999_999)


class ReplanForm(RunForm):
    kind = _choice(
        "Kind",
        [
            (EventKind.PLAN_REPLANNED.value, "After a failure"),
            (EventKind.PLAN_DRIFTED.value, "Gone stale"),
            (EventKind.PLAN_DEPARTED.value, "An outside agent's departure"),
        ],
    )
