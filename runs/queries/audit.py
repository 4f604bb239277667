"""Searching the record: runs, and the events of every chain."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import BigIntegerField, Count, Exists, Max, Min, OuterRef, Q, QuerySet, Subquery, TextField
from django.db.models.functions import Cast
from django.utils import timezone

from runs.access import visible_runs
from runs.audit import index
from runs.audit.inverted import having, newest
from runs.audit.ledger import Actor
from runs.audit.terms import DECISIONS, Group
from runs.models import Chain, Event, Run, User
from runs.models.mentions import EventMentions, RunMentions
from runs.queries.criteria import Criteria
from runs.queries.events import entries
from runs.queries.runs import title_of
from runs.queries.sentences import CONTENT_IN_SENTENCES, remark, sentence

# The index follows within a second or two, so a chain that is being written is always a little ahead of it.
_NOTICEABLE_LAG = 10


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
    status = Subquery(Run.objects.filter(chain=OuterRef("chain")).values("status"))
    events = Event.objects.alias(status=status).filter(criteria.dates("at"))
    if not (conditions := list(_conditions(criteria))):
        return events.order_by("-at", "-pk")
    for column, values in conditions[1:]:
        # SQLite does not know which values are rare. It uses no index through a cast, so the first condition leads.
        cast = Cast(column, BigIntegerField() if column == "pk" else TextField())
        events = events.alias(value=cast).filter(value__in=values)
    column, values = conditions[0]
    events = events.filter(**{f"{column}__in": newest(values, events, most) if column == "pk" and most else values})
    # Each order is that of the leading index, so that the first page needs no sort of all that matches.
    return events.order_by("-pk") if column in ("pk", "chain") else events.order_by("-at", "-pk")


def _conditions(criteria: Criteria) -> Iterator[tuple[str, Any]]:
    """Columns with their values, the one that is likely to leave the fewest events first."""
    is_rare = bool(criteria.status) and _is_rare(criteria.status)
    if criteria.run:
        yield "chain", Chain.objects.filter(run=criteria.run).values("pk")
    if criteria.kind == Group.SYSTEM:
        yield "chain", [Chain.SYSTEM]
    if is_rare:
        yield "chain", Chain.objects.filter(run__status=criteria.status).values("pk")
    if needs_index(criteria):
        yield "pk", having(EventMentions, criteria.all_terms, _ids_between(criteria))
    else:
        person = [("actor", [criteria.person])] if criteria.person else []
        kinds = DECISIONS if criteria.kind == Group.DECISIONS else [criteria.kind]
        kind = [("kind", kinds)] if criteria.kind not in ("", Group.SYSTEM) else []
        yield from kind + person if criteria.person == Actor.SYSTEM_NAME else person + kind
    if criteria.status and not is_rare:
        yield "status", [criteria.status]


def _is_rare(status: str) -> bool:
    runs = Run.objects.aggregate(some=Count("pk", filter=Q(status=status)), all=Count("pk"))
    return bool(runs["some"] * 4 <= runs["all"])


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
    return Chain.objects.filter(Exists(is_old), pk__in=index.behind()).exists()
