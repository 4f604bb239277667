"""Searching the record: runs, and the events of every chain."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Exists, Max, Min, OuterRef, Q, QuerySet, Subquery, Sum, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from runs.access import visible_runs
from runs.audit.ledger import Actor
from runs.audit.search import index
from runs.audit.search.inverted import having, holds, newest
from runs.audit.search.terms import DECISIONS, Group
from runs.models import Chain, Event, Run, User
from runs.models.mentions import EventMentions, RunMentions
from runs.state.events import entries
from runs.state.run_state import title_of
from runs.state.sentences import CONTENT_IN_SENTENCES, remark, sentence
from runs.web.forms.criteria import Criteria

# The index follows within a second or two, so a chain that is being written is always a little ahead of it.
_NOTICEABLE_LAG = 10
_FEW_EVENTS, _RECENT_RUNS, _FEW_RECENT_EVENTS = 20_000, 1_000, 2_000
_Columns = list[tuple[str, Sequence[str]]]


@dataclass(frozen=True)
class Line:
    """An event, with the run that it belongs to if it has one."""

    chain: str
    seq: int
    at: datetime
    actor: str
    via: str
    kind: str
    sentence: str
    remark: str
    hash: str
    run: int | None
    task: str


def search_runs(user: User, criteria: Criteria) -> QuerySet[Run]:
    runs = visible_runs(user).filter(criteria.dates("created_at"))
    if criteria.status:
        runs = runs.filter(status=criteria.status)
    return runs.filter(pk__in=having(RunMentions, wanted)) if (wanted := criteria.all_terms) else runs


def needs_index(criteria: Criteria) -> bool:
    """For events. Person, kind, run, status and date are read from the record itself."""
    return bool(criteria.content_terms) or criteria.kind == Group.OVERRIDES


def search_events(criteria: Criteria, most: int | None = None) -> QuerySet[Event]:
    """Newest first. With `most`, those after so many may be left out."""
    events, wanted = Event.objects.filter(criteria.dates("at")), criteria.all_terms if needs_index(criteria) else set()
    # Each order is that of the leading index, so that the first page needs no sort of all that matches.
    if (chains := _few_chains(criteria, wanted)) is not None:
        events = events.filter(chain__in=chains.values("pk"))
        return (events.filter(holds(wanted)) if wanted else _checking(events, _columns(criteria))).order_by("-pk")
    if criteria.status:
        events = events.filter(Exists(Run.objects.filter(chain=OuterRef("chain"), status=criteria.status)))
    if wanted:
        matches = having(EventMentions, wanted, _ids_between(criteria))
        return events.filter(pk__in=newest(matches, events, most) if most else matches).order_by("-pk")
    columns = _columns(criteria)
    leading = {f"{column}__in": values for column, values in columns[:1]}
    return _checking(events.filter(**leading), columns[1:]).order_by("-at", "-pk")


def _few_chains(criteria: Criteria, wanted: set[str]) -> QuerySet[Chain] | None:
    """Those that can hold a match, if reading them is quicker than going back through all events."""
    if not (criteria.run or criteria.kind == Group.SYSTEM or (criteria.status and _is_rare(criteria.status))):
        return None
    chains = Chain.objects.filter(pk=Chain.SYSTEM) if criteria.kind == Group.SYSTEM else Chain.objects.all()
    if criteria.run:
        chains = chains.filter(run=criteria.run)
    if criteria.status:
        chains = chains.filter(run__status=criteria.status)
    return chains.filter(run__in=having(RunMentions, wanted)) if criteria.status and wanted else chains


def _is_rare(status: str) -> bool:
    """Whether its runs have few events, or few of the recent ones."""
    last = Run.objects.order_by("-pk").values("pk")[:1]
    is_recent = Q(run__gt=Subquery(last) - _RECENT_RUNS)
    events = Chain.objects.filter(run__status=status).aggregate(
        all=Sum("seq", default=0), recent=Sum("seq", filter=is_recent, default=0)
    )
    return bool(events["all"] < _FEW_EVENTS or events["recent"] < _FEW_RECENT_EVENTS)


def _columns(criteria: Criteria) -> _Columns:
    """With their values, the one that is likely to leave the fewest events first."""
    kinds = DECISIONS if criteria.kind == Group.DECISIONS else [criteria.kind]
    person: _Columns = [("actor", [criteria.person])] if criteria.person else []
    kind: _Columns = [("kind", kinds)] if criteria.kind not in ("", Group.SYSTEM) else []
    return kind + person if criteria.person == Actor.SYSTEM_NAME else person + kind


def _checking(events: QuerySet[Event], columns: _Columns) -> QuerySet[Event]:
    """SQLite does not know which values are rare. It uses no index through a cast, so these columns never lead."""
    for column, values in columns:
        events = events.alias(value=Cast(column, TextField())).filter(value__in=values)
    return events


def _ids_between(criteria: Criteria) -> tuple[int, int] | None:
    """The first and last of the period, which spare a walk through the matches outside it."""
    if not (dates := criteria.dates("at")):
        return None
    span = Event.objects.filter(dates).aggregate(first=Min("pk"), last=Max("pk"))
    return span["first"] or 0, span["last"] or 0


def lines(ids: list[int]) -> list[Line]:
    events = list(Event.objects.filter(pk__in=ids).order_by("-pk"))
    named = Run.objects.filter(chain__in={event.chain_id for event in events}).select_related("task", "chain")
    runs = {run.chain.name: (run.pk, title_of(run)) for run in named}
    return [
        Line(
            event.chain_id,
            entry.seq,
            entry.at,
            entry.actor,
            entry.via,
            entry.kind,
            sentence(entry),
            remark(entry),
            entry.hash,
            *runs.get(event.chain_id, (None, "")),
        )
        for event, entry in zip(events, entries(events, only=CONTENT_IN_SENTENCES), strict=True)
    ]


def is_index_behind() -> bool:
    """Whether a search could miss something that is not from the last few seconds."""
    lately = timezone.now() - timedelta(seconds=_NOTICEABLE_LAG)
    is_old = Event.objects.filter(chain=OuterRef("pk"), seq=OuterRef("seq"), at__lt=lately)
    return index.is_outdated() or Chain.objects.filter(Exists(is_old), pk__in=index.behind()).exists()
