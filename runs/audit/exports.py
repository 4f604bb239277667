"""Writing exports and checkpoints. What is stored is copied as it is, so a broken chain makes a broken export."""

from collections.abc import Iterator

from django.db.models import QuerySet
from django.utils import timezone

from runs.audit.files import head_line, line, sealed
from runs.audit.ledger import timestamp
from runs.audit.proof import read_event
from runs.audit.verify import after_removal, head_of, strays
from runs.downloads import Download
from runs.models import Chain, Content, Event

MEDIA_TYPE = "application/x-ndjson"
# An event's content can have megabytes.
_EVENTS_AT_ONCE = 32


def export(chain: Chain) -> Iterator[str]:
    return sealed("export", {"chain": chain.name}, _chain_lines(chain))


def checkpoint() -> Iterator[str]:
    heads = [head_of(chain) for chain in Chain.objects.order_by("run")]
    return sealed("checkpoint", {"at": timestamp(timezone.now())}, map(head_line, heads))


def _chain_lines(chain: Chain) -> Iterator[str]:
    yield from _event_lines(chain, chain.events.all(), 0, chain.seq)
    while newer := after_removal(chain):
        yield from _event_lines(chain, chain.events.all(), chain.seq, newer.seq)
        chain = newer
    if stray := strays(chain).order_by("seq").last():
        yield from _event_lines(chain, strays(chain), chain.seq, stray.seq)
    yield head_line(head_of(chain))


def _event_lines(chain: Chain, events: QuerySet[Event], after: int, last: int) -> Iterator[str]:
    """No cursor or transaction stays open between lines, so a slow reader holds up nobody."""
    rows = events.order_by("seq").values_list("seq", "hash", "signature", "body")
    while batch := list(rows.filter(seq__gt=after, seq__lte=last)[:_EVENTS_AT_ONCE]):
        named: list[dict[str, str]] = [fields["content"] if (fields := read_event(body)) else {} for *_, body in batch]
        # Asked for the chain too, SQLite would go through all of the chain's content for each batch.
        found = Content.objects.in_bulk([digest for each in named for digest in each.values()])
        stored = {digest: kept for digest, kept in found.items() if kept.chain_id == chain.name}
        for (seq, digest, signature, body), content in zip(batch, named, strict=True):
            yield line("event", {"seq": seq, "hash": digest, "signature": signature}, body)
            for name, kept in ((name, stored[digest]) for name, digest in content.items() if digest in stored):
                yield line("content", {"seq": seq, "name": name, "digest": kept.digest, "salt": kept.salt}, kept.body)
        after = batch[-1][0]


def download(chain: Chain) -> Download:
    return Download(f"agentui-{chain.name}.jsonl", MEDIA_TYPE, export(chain), _EVENTS_AT_ONCE)
