"""Writing exports and checkpoints. What is stored is copied as it is, so a broken chain makes a broken export."""

from collections.abc import Iterator

from django.db.models import QuerySet
from django.utils import timezone

from runs.audit.files import head_line, line, sealed
from runs.audit.ledger import head_of, timestamp
from runs.audit.proof import named_content, read_event
from runs.audit.verify import after_removal, strays
from runs.downloads import Download
from runs.engine.values import JsonObject
from runs.models import Chain, Content, Event
from runs.models.sight import Sight

MEDIA_TYPE = "application/x-ndjson"
# An event's content can have megabytes.
_EVENTS_AT_ONCE = 32


def export(chain: Chain) -> Iterator[str]:
    """It leaves out the content that is hidden from the person for whom the chain's run was loaded."""
    return sealed("export", {"chain": chain.name}, _chain_lines(chain, chain.sight))


def checkpoint() -> Iterator[str]:
    heads = [head_of(chain) for chain in Chain.objects.order_by("run")]
    return sealed("checkpoint", {"at": timestamp(timezone.now())}, map(head_line, heads))


def _chain_lines(chain: Chain, sight: Sight) -> Iterator[str]:
    yield from _event_lines(chain, chain.events.all(), 0, chain.seq, sight)
    while newer := after_removal(chain):
        yield from _event_lines(chain, chain.events.all(), chain.seq, newer.seq, sight)
        chain = newer
    if stray := strays(chain).order_by("seq").last():
        yield from _event_lines(chain, strays(chain), chain.seq, stray.seq, sight)
    yield head_line(head_of(chain))


def _event_lines(chain: Chain, events: QuerySet[Event], after: int, last: int, sight: Sight) -> Iterator[str]:
    """Yield the events' lines. No cursor or transaction stays open between them, so a slow reader holds up nobody."""
    rows = events.order_by("seq").values_list("seq", "hash", "signature", "body")
    while batch := list(rows.filter(seq__gt=after, seq__lte=last)[:_EVENTS_AT_ONCE]):
        read = [read_event(body) or {"content": {}} for *_, body in batch]
        # The chain is compared in Python, because SQLite would otherwise go through all of its content for each batch.
        found = Content.objects.in_bulk([digest for fields in read for _, digest in named_content(fields)])
        stored = {digest: kept for digest, kept in found.items() if kept.chain_id == chain.name}
        for (seq, digest, signature, body), fields in zip(batch, read, strict=True):
            about: JsonObject = {"seq": seq, "hash": digest, "signature": signature}
            shown = {name: each for name, each in fields["content"].items() if sight.sees_content(seq, name)}
            if withheld := [name for name in fields["content"] if name not in shown]:
                about["withheld"] = withheld
            if "restricted" in fields and sight.sees_restricted(fields):
                about["restricted"] = [each | {"text": text} for each, text in _pieces(fields["restricted"], stored)]
            yield line("event", about, body)
            for each, text in _pieces(shown, stored):
                yield line("content", {"seq": seq} | each, text)
        after = batch[-1][0]


def _pieces(named: dict[str, str], stored: dict[str, Content]) -> Iterator[tuple[JsonObject, str]]:
    for name, digest in named.items():
        if kept := stored.get(digest):
            yield {"name": name, "digest": digest, "salt": kept.salt}, kept.body


def download(chain: Chain) -> Download:
    return Download(f"agentui-{chain.name}.jsonl", MEDIA_TYPE, export(chain), _EVENTS_AT_ONCE)
