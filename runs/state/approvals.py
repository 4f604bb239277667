"""Which approvals set each version running, and what became of the others. Pages, CSV files and the API all use this.

The answer is read from the record, so it stays the same when a role or the policy changes later. Only for a version
that is still open to review does it depend on today's roles and policy.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from django.db.models import TextField
from django.db.models.functions import Cast
from django.utils.text import get_text_list

from runs import projects
from runs.access import counting_approvals
from runs.audit.ledger import Actor
from runs.audit.proof import read_event
from runs.engine.checks.findings import Finding
from runs.engine.values import JsonObject
from runs.models import Event, EventKind, Run
from runs.models.runs import LIVE
from runs.state.events import entries, if_kept
from runs.state.legacy_approvals import who_counted

_TAKES_EFFECT = (EventKind.RUN_STARTED, EventKind.RUN_APPROVED)


@dataclass(frozen=True)
class Override:
    by: str
    reason: str
    findings: list[Finding]


def overrides_in(approvals: Iterable[Event]) -> list[Override]:
    return [
        Override(entry.actor, entry.data["override"], if_kept(list[Finding], entry.data.get("overridden")) or [])
        for entry in entries(approvals, only=("override", "overridden"))
        if entry.data.get("override")
    ]


@dataclass(frozen=True)
class Approvals:
    """The approvals of one version."""

    events: tuple[Event, ...] = ()  # oldest first; an admin who adds an override approves twice
    counted: Collection[str] = ()  # the actors whose approvals took effect, or would if the rest were given
    took_effect: bool = False
    needed: int | None = None  # set only while the version can still be approved

    @property
    def approved_by(self) -> list[str]:
        """Those who set the version running, or released it to be run elsewhere."""
        return _names(self.counting) if self.took_effect else []

    @property
    def so_far(self) -> list[str]:
        """Those who have approved a version that needs more approvals."""
        return [] if self.took_effect else _names(self.counting)

    @property
    def not_counted(self) -> list[str]:
        return _names(event for event in self.events if event.actor not in self.counted)

    @property
    def counting(self) -> list[Event]:
        return [event for event in self.events if event.actor in self.counted]

    @property
    def summary(self) -> str:
        """The approvals in words, or an empty string if nobody has approved."""
        approved = f"approved by {get_text_list(self.approved_by, 'and')}" if self.approved_by else ""
        return "; ".join(filter(None, (approved, self.without_effect)))

    @property
    def without_effect(self) -> str:
        """The approvals that have set nothing running, in words."""
        parts = []
        if so_far := self.so_far:
            parts.append(f"{len(so_far)} of {self.needed} approvals, from {get_text_list(so_far, 'and')}")
        if others := self.not_counted:
            parts.append(f"the approval{'s' * (len(others) > 1)} of {get_text_list(others, 'and')} did not count")
        return "; ".join(parts)


def without_effect(by_version: Mapping[int, Approvals]) -> str:
    """The approvals of several versions that have set nothing running, in words."""
    told = {number: approvals.without_effect for number, approvals in sorted(by_version.items())}
    return "; ".join(f"version {number}: {words}" for number, words in told.items() if words)


def _names(events: Iterable[Event]) -> list[str]:
    return list(dict.fromkeys(map(_name, events)))


def _name(approval: Event) -> str:
    if approval.actor == Actor.SYSTEM_NAME:
        return "the policy"
    return f"{approval.actor} (standing approval)" if _data(approval).get("standing_approval") else approval.actor


def approvals_of(run_ids: Collection[int]) -> dict[int, dict[int, Approvals]]:
    """The approvals by run and then by version number. A version that nobody has approved gives an empty entry."""
    given: dict[tuple[int, int], list[Event]] = defaultdict(list)
    found: dict[int, dict[int, Approvals]] = {run: defaultdict(Approvals) for run in run_ids}
    chains = {f"run-{run}": run for run in run_ids}
    # Without the cast, SQLite would use the index of kinds, and so go through the approvals of every run.
    events = Event.objects.filter(chain__in=chains).alias(kind_as_text=Cast("kind", TextField()))
    for event in events.filter(kind_as_text__in=(EventKind.PLAN_APPROVED, *_TAKES_EFFECT)).order_by("chain", "seq"):
        run, number = chains[event.chain_id], _data(event).get("version")
        if not isinstance(number, int):
            continue  # It was tampered with, which is for `verify` to report.
        if event.kind == EventKind.PLAN_APPROVED:
            given[run, number].append(event)
        elif approvals := given.pop((run, number), None):
            # The last approval names all that counted with it.
            counted = _data(approvals[-1]).get("approvers") or who_counted(run, number, approvals)
            found[run][number] = Approvals(tuple(approvals), counted, took_effect=True)
    for (run, number), unfinished in _unfinished(given).items():
        found[run][number] = unfinished
    return found


def _unfinished(given: dict[tuple[int, int], list[Event]]) -> dict[tuple[int, int], Approvals]:
    """The approvals of versions that have not run. Only those of a live run's newest version can still count."""
    found = {key: Approvals(tuple(events)) for key, events in given.items()}
    live = Run.objects.filter(pk__in={run for run, _ in given}, status__in=LIVE).select_related(
        "project", "version", "preview"
    )
    for run in live:
        if run.version and (events := given.get(key := (run.pk, run.version.number))):
            policy = projects.policy_file(run.project).policy
            counted = {approval.by for approval in counting_approvals(run, policy)}
            # Where the policy has come to ask for fewer, it still takes one more approval to start the run.
            found[key] = Approvals(tuple(events), counted, needed=max(policy.approvals, len(counted) + 1))
    return found


def _data(event: Event) -> JsonObject:
    data = (read_event(event.body) or {}).get("data")
    return data if isinstance(data, dict) else {}
