"""The figures of a period: outcomes, reviews, rules, replans and spend."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum, TextField
from django.db.models.functions import Cast, Substr

from runs.engine.checks.findings import Finding
from runs.models import Approval, Call, CallStatus, Chain, Event, EventKind, Origin, Project, Run, RunOutcome, Version
from runs.models.kinds import NEW_VERSION
from runs.state.events import SAME_VERSION, if_kept
from runs.web.forms.criteria import Criteria
from runs.web.presenters.lists import RunRow, rows

_MOST_SPANS, _MOST_RULES, _MOST_RUNS = 62, 8, 5
_REVIEW_BEGINS = (*NEW_VERSION, *SAME_VERSION)
_REVIEW_ENDS = (
    *(EventKind.RUN_STARTED, EventKind.RUN_APPROVED, EventKind.PLAN_REJECTED),
    *(EventKind.REVISION_REQUESTED, EventKind.RUN_EXPIRED, EventKind.RUN_CANCELLED),
)
# A finding names the line of the policy that it comes from only in its message.
_RULE = re.compile(r"\(rule `([^`]*)`\)$|(?:denies `([^`]*)` )?\(((?:tools|paths|network)\.\w+|credential files)\)")


@dataclass
class Span:
    """A day, or several where the period is long."""

    first: date
    last: date
    runs: Counter[str] = field(default_factory=Counter)  # by the status that they have now
    outcomes: Counter[str] = field(default_factory=Counter)
    replans: Counter[str] = field(default_factory=Counter)  # by origin
    departures: int = 0
    calls: int = 0
    unpriced: int = 0
    cost_usd: float = 0.0


@dataclass(frozen=True)
class Overview:
    spans: list[Span]
    waits: list[float]  # in seconds, shortest first: each review that has ended
    rules: list[tuple[str, int]]  # with the number of runs that hit each
    partly_done: list[RunRow]  # the newest few

    def wait_at(self, share: float) -> float | None:
        return self.waits[math.ceil(share * len(self.waits)) - 1] if self.waits else None


def overview(projects: Sequence[Project], since: date, until: date) -> Overview:
    period = Criteria(since=since, until=until)
    runs = Run.objects.filter(period.dates("created_at"), project__in=projects)
    partly_done = rows(runs.filter(outcome=RunOutcome.PARTLY_DONE).order_by("-pk"), _MOST_RUNS)
    return Overview(spans(projects, since, until), _waits(runs), _rules(runs), partly_done)


def spans(projects: Sequence[Project], since: date, until: date) -> list[Span]:
    period, days = Criteria(since=since, until=until), (until - since).days + 1
    size = 1 if days <= _MOST_SPANS else 7 * math.ceil(days / 7 / _MOST_SPANS)
    firsts = (since + timedelta(days=offset) for offset in range(0, days, size))
    found = [Span(first, min(first + timedelta(days=size - 1), until)) for first in firsts]

    def by_day(table: QuerySet[Any], column: str, *keys: str, **sums: Count | Sum) -> list[tuple[Span, Any]]:
        # As text, because Django's TruncDate calls into Python for each row on SQLite.
        day = Substr(Cast(column, TextField()), 1, 10)
        grouped = table.filter(period.dates(column)).values(*keys, day=day).annotate(count=Count("pk"), **sums)
        return [(found[(date.fromisoformat(row["day"]) - since).days // size], row) for row in grouped]

    for span, row in by_day(Run.objects.filter(project__in=projects), "created_at", "status", "outcome"):
        span.runs[row["status"]] += row["count"]
        span.outcomes[row["outcome"]] += row["count"]
    replans = Version.objects.filter(run__project__in=projects, origin__in=[Origin.REPLAN, Origin.DRIFT])
    for span, row in by_day(replans, "created_at", "origin"):
        span.replans[row["origin"]] += row["count"]
    departures = Event.objects.filter(kind=EventKind.PLAN_DEPARTED, chain__run__project__in=projects)
    for span, row in by_day(departures, "at"):
        span.departures += row["count"]
    ended = Call.objects.filter(run__project__in=projects).exclude(status=CallStatus.STARTED)
    for span, row in by_day(ended, "started_at", micro_usd=Sum("cost"), unpriced=Count("pk", filter=Q(cost=None))):
        span.calls += row["count"]
        span.unpriced += row["unpriced"]
        span.cost_usd += (row["micro_usd"] or 0) / 1_000_000
    return found


def _waits(runs: QuerySet[Run]) -> list[float]:
    first = runs.order_by("created_at").values("created_at")[:1]
    events = Event.objects.filter(kind__in=(*_REVIEW_BEGINS, *_REVIEW_ENDS), at__gte=first)
    chains = set(Chain.objects.filter(run__in=runs).values_list("pk", flat=True))
    standing = Approval.objects.filter(standing__isnull=False, version__run__in=runs)
    unreviewed = set(standing.values_list("version__run__chain", flat=True))  # nobody saw their first version
    began: dict[str, datetime] = {}
    waits = []
    for chain, kind, at in events.order_by("pk").values_list("chain", "kind", "at").iterator():
        if kind in _REVIEW_BEGINS:
            began.setdefault(chain, at)  # an edit does not start the clock again
        elif chain in unreviewed:
            unreviewed.remove(chain)
            began.pop(chain, None)
        elif (start := began.pop(chain, at)) < at and chain in chains:  # what the policy approves at once never waited
            waits.append((at - start).total_seconds())
    return sorted(waits)


def _rules(runs: QuerySet[Run]) -> list[tuple[str, int]]:
    hit = defaultdict(set)
    judged = Version.objects.filter(run__in=runs).exclude(findings__body="[]")
    for run, body in judged.values_list("run", "findings__body").iterator():
        for finding in if_kept(list[Finding], json.loads(body or "null")) or ():
            hit[_rule_of(finding)].add(run)
    return Counter({rule: len(hit[rule]) for rule in sorted(hit)}).most_common(_MOST_RULES)


def _rule_of(finding: Finding) -> str:
    if not (found := _RULE.findall(finding.message)):
        return finding.code
    name, pattern, key = found[-1]
    return f"{key} {pattern}".strip() if key else f"rule {name}"
