"""Whether a chain is as it was signed."""

from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from runs.audit import keys
from runs.audit.ledger import SALT_LENGTH, event_hash, timestamp
from runs.models import Chain, Content, Event


@dataclass(frozen=True)
class Break:
    chain: str
    seq: int
    reason: str

    def __str__(self) -> str:
        return f"{self.chain}, event {self.seq}: {self.reason}"


def verify_chain(chain: Chain, key: Ed25519PublicKey | None = None) -> Break | None:
    """The first bad event, if there is one. What was added after `chain` was loaded is left out."""
    key = key or keys.public_key()
    stored = chain.contents.values_list("digest", "salt", "body").iterator(chunk_size=50)
    # A longer salt could take in the start of the body, and leave the digest as it was.
    intact = {d: len(salt) == SALT_LENGTH and Content.digest_of(salt, body) == d for d, salt, body in stored}
    seq, previous = 0, ""
    for seq, event in enumerate(chain.events.filter(seq__lte=chain.seq).order_by("seq").iterator(), 1):
        if reason := _fault(event, seq, previous, intact, key):
            return Break(chain.name, seq, reason)
        previous = event.hash
    if seq < max(chain.seq, 1):
        return Break(chain.name, seq + 1, "it is missing")
    if previous != chain.hash or not keys.is_signed(key, chain.name, chain.seq, chain.hash, chain.signature):
        return Break(chain.name, seq, "the chain's head is not signed by the trusted key")
    # In one query, so that an event which is being added is not taken for a hidden one.
    if chain.events.filter(seq__gt=Chain.objects.filter(pk=chain.pk).values("seq")).exists():
        return Break(chain.name, seq + 1, "it lies beyond the chain's signed head")
    return None


def is_sealed(event: Event) -> bool:
    """Whether the last event of a transaction is as it was signed. It needs no other event."""
    return keys.is_signed(keys.public_key(), event.chain_id, event.seq, event_hash(event.body), event.signature)


def _fault(event: Event, seq: int, previous: str, intact: dict[str, bool], key: Ed25519PublicKey) -> str | None:
    if event.seq != seq:
        return "it is missing"
    if event_hash(event.body) != event.hash:
        return "it was changed"
    try:
        fields = event.fields
        place = (fields["chain"], fields["seq"], fields["previous"])
        columns = (fields["at"], fields["actor"], fields["kind"])
        content = {name: str(digest) for name, digest in dict(fields["content"]).items()}
    except (ValueError, LookupError, TypeError):
        return "it is not an event"
    if place != (event.chain_id, seq, previous):
        return "it does not follow the event before it"
    if columns != (timestamp(event.at), event.actor, event.kind):
        return "its time, actor or kind was changed"
    for name, digest in content.items():
        if not intact.get(digest):
            return f"its {name} was {'changed' if digest in intact else 'removed'}"
    if event.signature and not keys.is_signed(key, event.chain_id, seq, event.hash, event.signature):
        return "it is not signed by the trusted key"
    return None
