"""Keeps the search index up to date with the record. This is done afterwards, so that no step waits for it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from django.db import IntegrityError, transaction
from django.db.models import Exists, Max, OuterRef, QuerySet

from runs.audit.search.mentions import mentions_of
from runs.models import Chain, Event, EventKind
from runs.models.mentions import EventMentions, RunMentions

# The most that is written in one transaction. On SQLite, workers wait while it is written.
_BATCH_CHARACTERS, _BATCH_CHAINS = 150_000, 50
_RESCAN_SECONDS = 30
# The first term of each event's row. Increase it whenever the terms of an event change, and the index is rebuilt.
_EDITION = "edition2"


@dataclass(frozen=True)
class _Addition:
    chain: Chain
    after: int  # how far the index had come when this was read
    starts_over: bool
    rows: list[EventMentions]
    extended: list[EventMentions]  # of earlier decisions, with the tools and files that they have since allowed


def behind() -> QuerySet[Chain]:
    """The chains whose newest event cannot be searched for yet."""
    return Chain.objects.filter(~Exists(EventMentions.objects.filter(chain=OuterRef("pk"), seq=OuterRef("seq"))))


def is_outdated() -> bool:
    """Whether another version of agentui filled the index. One row tells, since versions never share it."""
    first = EventMentions.objects.order_by("pk").values_list("terms", flat=True).first()
    return first is not None and not first.startswith(f"{_EDITION} ")


def catch_up() -> None:
    if is_outdated():
        _clear()
    batch: list[_Addition] = []
    size = 0
    # Newest first: while a whole index is made again, those are the ones that people look for.
    for chain in behind().only("run").order_by("-run"):
        batch.append(_read(chain))
        size += sum(len(row.terms) for row in batch[-1].rows)
        if size > _BATCH_CHARACTERS or len(batch) == _BATCH_CHAINS:
            _write(batch)
            batch, size = [], 0
    _write(batch)


def rebuild() -> None:
    _clear()
    catch_up()


def _clear() -> None:
    """Empty the index a few chains at a time, so that workers can write in between."""
    indexed = EventMentions.objects.values_list("chain", flat=True).union(RunMentions.objects.values_list("chain"))
    chains = iter(list(indexed))
    while some := list(islice(chains, _BATCH_CHAINS)):
        with transaction.atomic():
            EventMentions.objects.filter(chain__in=some).delete()
            RunMentions.objects.filter(chain__in=some).delete()


_last_look: object = None


def index_new_events() -> None:
    """Catch up with the record, unless no event has been added since the last call."""
    global _last_look
    # On PostgreSQL an event can be committed after one with a higher id, so the clock counts too.
    look = (Event.objects.aggregate(newest=Max("pk")), time.monotonic() // _RESCAN_SECONDS)
    if look != _last_look:
        catch_up()
        _last_look = look


def _reached(*chains: str) -> dict[str, int]:
    return dict(EventMentions.objects.filter(chain__in=chains).values_list("chain").annotate(Max("seq")))


def _read(chain: Chain) -> _Addition:
    after = _reached(chain.pk).get(chain.pk, 0)
    every = chain.events.only("chain", "seq", "actor", "kind", "body").order_by("seq")
    events = list(every.filter(seq__gt=after))
    # A trigger drops a chain's rows when its content is removed, but cannot see rows that are on their way.
    starts_over = after > 0 and any(event.kind == EventKind.CONTENT_REMOVED for event in events)
    events = list(every) if starts_over else events
    found, rows, extended = mentions_of(chain, events), [], []
    for event in events:
        terms = " ".join([_EDITION, *found.pop(event.pk)])
        rows.append(EventMentions(event_id=event.pk, chain_id=chain.pk, seq=event.seq, terms=terms))
    for row in EventMentions.objects.filter(pk__in=found):
        if further := found[row.pk].difference(row.terms.split()):
            row.terms = " ".join([row.terms, *further])
            extended.append(row)
    return _Addition(chain, after, starts_over, rows, extended)


def _write(batch: list[_Addition]) -> None:
    """Store the additions in a few statements, since on SQLite every other writer waits for them."""
    if not (additions := {addition.chain.pk: addition for addition in batch if addition.rows}):
        return
    # Another server may index the same events first. Whatever is then left out is found by the next call.
    with suppress(IntegrityError), transaction.atomic():
        reached = _reached(*additions)
        due = [addition for chain, addition in additions.items() if reached.get(chain, 0) == addition.after]
        EventMentions.objects.filter(chain__in=[each.chain for each in due if each.starts_over]).delete()
        EventMentions.objects.bulk_create(row for each in due for row in each.rows)
        EventMentions.objects.bulk_update([row for each in due for row in each.extended], ["terms"])
        _add_to_runs([each for each in due if each.chain.run_id is not None])


def _add_to_runs(additions: list[_Addition]) -> None:
    continued = [each.chain for each in additions if each.after and not each.starts_over]
    earlier = dict(RunMentions.objects.filter(chain__in=continued).values_list("chain", "terms"))
    changed = []
    for each in additions:
        known = set(earlier.get(each.chain.pk, "").split())
        if (found := known.union(*(row.terms.split() for row in each.rows))) != known:
            changed.append(RunMentions(run_id=each.chain.run_id, chain=each.chain, terms=" ".join(found)))
    RunMentions.objects.bulk_create(changed, update_conflicts=True, unique_fields=["run"], update_fields=["terms"])
