"""Keeping the search index up with the record. It is done after the fact, so that no step waits for it."""

import time
from dataclasses import dataclass

from django.db import IntegrityError, transaction
from django.db.models import Exists, Max, OuterRef, QuerySet

from runs.audit.mentions import mentions_of
from runs.models import Chain, Event, Kind
from runs.models.mentions import EventMentions, RunMentions

# What is written in one transaction. On SQLite, workers wait for it.
_BATCH_CHARACTERS = 150_000
_LOOK_ANYWAY = 30


@dataclass(frozen=True)
class _Addition:
    chain: Chain
    after: int  # how far the index had come when this was read
    starts_over: bool
    rows: list[EventMentions]


def behind() -> QuerySet[Chain]:
    """The chains whose newest event cannot be searched for yet."""
    return Chain.objects.filter(~Exists(EventMentions.objects.filter(chain=OuterRef("pk"), seq=OuterRef("seq"))))


def catch_up() -> None:
    batch: list[_Addition] = []
    size = 0
    # Newest first: while a whole index is made again, those are the ones that people look for.
    for chain in behind().only("run").order_by("-run"):
        batch.append(_read(chain))
        size += sum(len(row.terms) for row in batch[-1].rows)
        if size > _BATCH_CHARACTERS:
            _write(batch)
            batch, size = [], 0
    _write(batch)


def rebuild() -> None:
    with transaction.atomic():
        EventMentions.objects.all().delete()
        RunMentions.objects.all().delete()
    catch_up()


_last_look: object = None


def index_new_events() -> None:
    """The chore. Looking at every chain is spared while nothing happens."""
    global _last_look
    # On PostgreSQL an event can be committed after one with a higher id, so the clock counts too.
    look = (Event.objects.aggregate(newest=Max("pk")), time.monotonic() // _LOOK_ANYWAY)
    if look != _last_look:
        catch_up()
        _last_look = look


def _reached(chain: Chain) -> int:
    return EventMentions.objects.filter(chain=chain).aggregate(seq=Max("seq"))["seq"] or 0


def _read(chain: Chain) -> _Addition:
    after, every = _reached(chain), chain.events.only("chain", "seq", "actor", "kind", "body").order_by("seq")
    events = list(every.filter(seq__gt=after))
    # A trigger drops a chain's rows when its content is removed, but cannot see rows that are on their way.
    starts_over = after > 0 and any(event.kind == Kind.CONTENT_REMOVED for event in events)
    events = list(every) if starts_over else events
    rows = [
        EventMentions(event_id=event.pk, chain_id=chain.pk, seq=event.seq, terms=" ".join(found))
        for event, found in zip(events, mentions_of(chain, events), strict=True)
    ]
    return _Addition(chain, after, starts_over, rows)


def _write(batch: list[_Addition]) -> None:
    if not any(addition.rows for addition in batch):
        return
    try:
        with transaction.atomic():
            for addition in batch:
                if _reached(addition.chain) == addition.after:
                    _add(addition)
    except IntegrityError:
        pass  # another server got there first; what is left is found at the next look


def _add(addition: _Addition) -> None:
    chain = addition.chain
    if addition.starts_over:
        EventMentions.objects.filter(chain=chain).delete()
    EventMentions.objects.bulk_create(addition.rows)
    if chain.run_id is None:
        return
    stored = RunMentions.objects.filter(chain=chain)
    earlier = "" if addition.starts_over or not addition.after else stored.values_list("terms", flat=True).first()
    known = set((earlier or "").split())
    found = known.union(*(row.terms.split() for row in addition.rows))
    if found != known and not stored.update(terms=" ".join(found)):
        RunMentions.objects.create(run_id=chain.run_id, chain=chain, terms=" ".join(found))
