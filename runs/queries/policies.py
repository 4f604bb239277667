"""How the policy file has changed."""

from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest

from django.db.models import QuerySet

from runs.engine.text import unix_lines
from runs.engine.toolkit.preview import Preview, text_diff
from runs.models import Chain, Event, Kind
from runs.queries.events import Entry, entries

PAGE_SIZE = 20


@dataclass(frozen=True)
class PolicyChange:
    seq: int
    at: datetime
    hash: str
    is_first: bool
    is_usable: bool
    error: str | None
    diff: Preview | None  # none where the text has been removed from the record


def policy_events() -> QuerySet[Event]:
    """Newest first."""
    return Event.objects.filter(chain=Chain.SYSTEM, kind=Kind.POLICY_CHANGED).order_by("-seq")


def policy_changes(before: int | None = None) -> list[PolicyChange]:
    events = policy_events().filter(seq__lt=before) if before else policy_events()
    found = entries(events[: PAGE_SIZE + 1])
    return [_change(entry, previous) for entry, previous in zip_longest(found, found[1:])][:PAGE_SIZE]


def policy_diff(before: str, after: str, note: str = "") -> Preview:
    return text_diff("policy.toml", note, unix_lines(before), unix_lines(after))


def _change(entry: Entry, previous: Entry | None) -> PolicyChange:
    data = entry.data
    old, new = previous and previous.data["policy"], data["policy"]
    note = "The text before this has been removed from the record" if previous and old is None else ""
    diff = None if new is None else policy_diff(old or "", new, note)
    return PolicyChange(entry.seq, entry.at, data["policy_hash"], not previous, data["usable"], data.get("error"), diff)
