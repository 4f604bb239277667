"""Verifying the chains in the database."""

from collections.abc import Mapping

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from django.db.models import Exists, OuterRef, QuerySet

from runs.audit import keys
from runs.audit.ledger import head_of, timestamp
from runs.audit.proof import Break, Head, Link, Proof, beyond, content_hash, short_of, text_hash
from runs.models import Chain, Event, EventKind, Run


def strays(chain: Chain) -> QuerySet[Event]:
    """The events past the signed head. The head is read in the same query, so a new event is not mistaken for one."""
    return chain.events.filter(seq__gt=Chain.objects.filter(pk=chain.pk).values("seq"))


def after_removal(chain: Chain) -> Chain | None:
    """The chain reloaded, if content was removed since it was loaded: only the newer events explain that."""
    if not chain.events.filter(seq__gt=chain.seq, kind=EventKind.CONTENT_REMOVED).exists():
        return None
    return Chain.objects.filter(pk=chain.pk, seq__gt=chain.seq).first()


def verify_chain(chain: Chain, key: Ed25519PublicKey | None = None, pinned: Head | None = None) -> Break | None:
    """The first bad event, if there is one. What was added after `chain` was loaded is left out."""
    proof, head = Proof(chain.name, key or keys.public_key(), pinned), head_of(chain)
    stored = chain.contents.values_list("digest", "salt", "body").iterator(chunk_size=50)
    content = {digest: content_hash(salt, body) for digest, salt, body in stored}
    events = chain.events.filter(seq__lte=chain.seq).order_by("seq")
    rows = events.values_list("seq", "body", "hash", "signature", "at", "actor", "kind")
    for seq, body, digest, signature, at, actor, kind in rows.iterator():
        proof.add(Link(seq, body, digest, signature, content, (timestamp(at), actor, kind)))
    if fault := proof.first_break(head):
        newer = after_removal(chain)
        return verify_chain(newer, key, pinned) if newer else fault
    return beyond(head) if strays(chain).exists() else None


def verify_all(key: Ed25519PublicKey, checkpoint: Mapping[str, Head]) -> list[Break]:
    """The first bad event of each chain that has one."""
    chains = {chain.name: chain for chain in Chain.objects.order_by("run")}
    unrecorded = Run.objects.filter(chain=None).order_by("pk").values_list("pk", flat=True)
    has_head = Exists(Chain.objects.filter(pk=OuterRef("chain")))
    headless = Event.objects.filter(~has_head).values_list("chain", flat=True).distinct()
    missing = [Chain.SYSTEM, *(f"run-{run}" for run in unrecorded)]
    faults = {name: Break(name, 1, "it is missing") for name in missing}
    faults |= {name: Break(name, 1, "its chain's head is missing") for name in headless}
    faults |= {name: short_of(pinned, 0) for name, pinned in checkpoint.items()}
    gone = [fault for name, fault in faults.items() if name not in chains]
    return gone + [fault for name, chain in chains.items() if (fault := _of_its_run(chain, key, checkpoint.get(name)))]


def _of_its_run(chain: Chain, key: Ed25519PublicKey, pinned: Head | None) -> Break | None:
    if chain.name != (f"run-{chain.run_id}" if chain.run_id else Chain.SYSTEM):
        return Break(chain.name, 1, "its chain was taken from its run")
    return verify_chain(chain, key, pinned)


def is_sealed(event: Event) -> bool:
    """Whether the last event of a transaction is as it was signed. It needs no other event."""
    return Head(event.chain_id, event.seq, text_hash(event.body), event.signature).is_signed(keys.public_key())
