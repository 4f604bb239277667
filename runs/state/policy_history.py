"""How the policy file has changed."""

from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest

from django.db.models import QuerySet

from runs.engine.text import unix_lines
from runs.engine.toolkit.file_diff import FileDiff, text_diff
from runs.models import Chain, Event, EventKind, Project
from runs.models.payloads import PolicyData
from runs.state.events import LoadedEvent, entries
from runs.state.system_events import about

PAGE_SIZE = 20


@dataclass(frozen=True)
class PolicyChange:
    seq: int
    at: datetime
    hash: str
    is_first: bool
    error: str
    diff: FileDiff
    by: str | None  # who added a line from a run's page; nobody is known for an edit of the file


def policy_events(project: Project) -> QuerySet[Event]:
    """The events that record changes to the project's policy, newest first."""
    return Event.objects.filter(about([project]), chain=Chain.SYSTEM, kind=EventKind.POLICY_CHANGED).order_by("-seq")


def policy_changes(project: Project, before: int | None = None) -> list[PolicyChange]:
    events = policy_events(project).filter(seq__lt=before) if before else policy_events(project)
    found = entries(events[: PAGE_SIZE + 1])
    return [_change(entry, previous) for entry, previous in zip_longest(found, found[1:])][:PAGE_SIZE]


def policy_diff(before: str, after: str, note: str = "") -> FileDiff:
    return text_diff("policy.toml", note, unix_lines(before), unix_lines(after))


def fault_alone(error: str) -> str:
    """The error without its warning that nothing runs, for a policy that is not the one in force."""
    return error.removesuffix(" Nothing runs until it is fixed.")


def _change(entry: LoadedEvent, previous: LoadedEvent | None) -> PolicyChange:
    data = entry.data
    diff = policy_diff(previous.data["policy"] if previous else "", data["policy"])
    error = fault_alone(data.get("error", ""))
    by = None if entry.via == "system" else entry.actor
    return PolicyChange(entry.seq, entry.at, entry.payload(PolicyData).policy_hash, not previous, error, diff, by)
