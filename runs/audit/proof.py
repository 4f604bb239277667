"""Whether a chain is as it was signed. It needs no database: the events can as well come from an export."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from runs.audit import keys
from runs.engine.values import JsonObject

SALT_LENGTH = 32
_REMOVAL = "content.removed"
_MISSING = "it is missing"


@dataclass(frozen=True)
class Break:
    chain: str
    seq: int
    reason: str

    def __str__(self) -> str:
        return f"{self.chain}, event {self.seq}: {self.reason}"


@dataclass(frozen=True)
class Head:
    chain: str
    seq: int
    hash: str
    signature: str

    def is_signed(self, key: Ed25519PublicKey) -> bool:
        return keys.is_signed(key, keys.head_message(self.chain, self.seq, self.hash), self.signature)


@dataclass(frozen=True)
class Link:
    """An event as it was found."""

    seq: int
    body: str
    hash: str
    signature: str
    content: Mapping[str, str]  # for each digest, the hash of what is kept under it
    columns: tuple[str, str, str] | None = None  # the database's copy of its time, actor and kind
    has_restricted: bool = True  # a requester's export comes without the restricted content
    withheld: Collection[str] = ()  # the names of further content that it comes without


def text_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def content_hash(salt: str, body: str) -> str:
    # A longer salt could take in the start of the body, and leave the hash as it was.
    return text_hash(salt + body) if len(salt) == SALT_LENGTH else ""


def named_content(fields: JsonObject) -> list[tuple[str, str]]:
    """The name and digest of each piece of an event's content, restricted or not."""
    return [*fields["content"].items(), *fields.get("restricted", {}).items()]


def read_event(body: str) -> JsonObject | None:
    """Its fields, if they have the form of an event's."""
    try:
        fields: JsonObject = json.loads(body)
        stand_ins = fields["data"]["stand_ins"] if fields["kind"] == _REMOVAL else {}
        digests = [*(digest for _, digest in named_content(fields)), *stand_ins.values()]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    is_whole = fields.keys() >= {"chain", "seq", "previous", "at", "actor"}
    return fields if is_whole and all(isinstance(digest, str) for digest in digests) else None


class Proof:
    """Verifies one chain, given its events in order and then its head. `pinned` is its head in a checkpoint."""

    def __init__(self, chain: str, key: Ed25519PublicKey, pinned: Head | None = None) -> None:
        self.chain, self._key, self._pinned = chain, key, pinned
        self.count = 0
        self.has_withheld = False
        self._previous = ""
        self._break: Break | None = None
        # Content that differs from its digest. That is a fault unless a `content.removed` event names it as the
        # replacement.
        self._doubts: dict[tuple[str, str], Break] = {}
        self._replacements: set[tuple[str, str]] = set()

    def add(self, link: Link) -> None:
        """Check the next event. Those after a break are still read, since one may explain changed content."""
        self.count += 1
        self.has_withheld |= bool(link.withheld)
        fields = read_event(link.body)
        if self._break is None:
            if reason := self._fault(link, fields):
                self._break = Break(self.chain, self.count, reason)
            self._previous = link.hash
        elif self._break == Break(self.chain, link.seq, _MISSING):
            self._break = Break(self.chain, link.seq, "it is out of order")
        if fields and fields["kind"] == _REMOVAL:
            self._replacements.update(fields["data"]["stand_ins"].items())

    @property
    def has_removals(self) -> bool:
        return bool(self._replacements)

    def first_break(self, head: Head | None) -> Break | None:
        unexplained = [fault for pair, fault in self._doubts.items() if pair not in self._replacements]
        breaks = [*unexplained, self._break or self._at_head(head)]
        return min(filter(None, breaks), key=lambda each: each.seq, default=None)

    def _fault(self, link: Link, fields: JsonObject | None) -> str | None:
        if link.seq != self.count:
            return _MISSING if link.seq > self.count else "an earlier event stands in its place"
        if text_hash(link.body) != link.hash:
            return "it was changed"
        if fields is None:
            return "it is not an event"
        if (fields["chain"], fields["seq"], fields["previous"]) != (self.chain, link.seq, self._previous):
            return "it does not follow the event before it"
        if link.columns not in (None, (fields["at"], fields["actor"], fields["kind"])):
            return "its time, actor or kind was changed"
        for name, digest in named_content(fields) if link.has_restricted else fields["content"].items():
            if name in link.withheld:
                continue
            it = f"its {name} {'were' if name.endswith('s') else 'was'}"
            if digest not in link.content:
                return f"{it} removed"
            if (found := link.content[digest]) != digest:
                self._doubts.setdefault((digest, found), Break(self.chain, link.seq, f"{it} changed"))
        if link.signature and not Head(self.chain, link.seq, link.hash, link.signature).is_signed(self._key):
            return "it is not signed by the trusted key"
        if self._pinned and self._pinned.seq == link.seq and self._pinned.hash != link.hash:
            return "it is not the event that the checkpoint has, so the chain was rewritten here or before"
        return None

    def _at_head(self, head: Head | None) -> Break | None:
        if head is None:
            return Break(self.chain, self.count + 1, "it is missing, or the chain's head is")
        if self.count < max(head.seq, 1):
            return Break(self.chain, self.count + 1, _MISSING)
        if self.count > head.seq:
            return beyond(head)
        if (head.chain, head.hash) != (self.chain, self._previous) or not head.is_signed(self._key):
            return Break(self.chain, self.count, "the chain's head is not signed by the trusted key")
        if self._pinned and self._pinned.seq > self.count:
            return short_of(self._pinned, self.count)
        return None


def beyond(head: Head) -> Break:
    return Break(head.chain, head.seq + 1, "it lies beyond the chain's signed head")


def short_of(pinned: Head, count: int) -> Break:
    return Break(pinned.chain, count + 1, f"{_MISSING}, though the checkpoint has this chain up to event {pinned.seq}")
