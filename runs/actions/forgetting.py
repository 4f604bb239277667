"""Removes content from the record. Each piece gets a replacement, which a `content.removed` event lists.

Stored files get none: they hold exact bytes or nothing, so they are deleted whole.
"""

import json
import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from django.db.models import Exists, OuterRef
from django.utils import timezone

from runs.actions.change import Change, change, system_change
from runs.audit.leaks import Leak
from runs.audit.ledger import Actor, Ledger, new_content
from runs.audit.proof import named_content
from runs.audit.redaction import blank
from runs.audit.verify import verify_chain
from runs.engine.plans.status import StepStatus
from runs.engine.values import Json, JsonObject, dumps
from runs.errors import Conflict
from runs.models import Attempt, Chain, Content, Event, EventKind, Project, Run, Step, StoredFile
from runs.state.stored_files import kept_hashes


@dataclass(frozen=True)
class Removal:
    """What to remove: from which chains, what replaces it, and the reason that the event gives."""

    chains: list[Chain]
    replacement: Callable[[str, Content], Json]  # given also the name that the content has in its event
    files: Callable[[int], Collection[str]]  # for a run's id: the hashes of the stored files to delete
    why: JsonObject

    @classmethod
    def by_age(cls, days: int) -> "Removal":
        """The content of old runs. A run with an unknown step keeps it, for the person who has to settle that."""
        in_doubt = Step.with_items.filter(run=OuterRef("run"), status=StepStatus.UNKNOWN)
        last = Event.objects.filter(chain=OuterRef("pk"), seq=OuterRef("seq"))
        is_done = last.filter(kind=EventKind.CONTENT_REMOVED, body__contains='"reason":"age"')
        old = Chain.objects.filter(run__status_since__lte=timezone.now() - timedelta(days=days))
        chains = old.filter(~Exists(in_doubt), ~Exists(is_done)).select_related("run").order_by("run")
        at_rest = [c for c in chains if c.run and _is_at_rest(c.run)]
        why = {"reason": "age", "days": days}
        return cls(at_rest, lambda name, content: blank(name, content.value), kept_hashes, why)

    @classmethod
    def of_value(cls, leak: Leak) -> "Removal":
        stored = Content.objects.values_list("chain", "body").iterator(chunk_size=50)
        names = {chain for chain, body in stored if leak.may_be_in(body) and _holds(leak, body)}
        files = partial(_files_with, leak)
        runs = set(filter(files, list(StoredFile.objects.values_list("run", flat=True).distinct())))
        chains = [c for c in Chain.objects.order_by("run") if c.name in names or c.run_id in runs]
        return cls(chains, lambda name, content: leak.masked(name, content.value), files, {"reason": "value"})


@dataclass(frozen=True)
class Removed:
    pieces: int
    files: int

    def __bool__(self) -> bool:
        return bool(self.pieces or self.files)


def _files_with(leak: Leak, run_id: int) -> list[str]:
    stored = StoredFile.objects.filter(run=run_id).values_list("hash", "data").iterator(chunk_size=1)
    return [digest for digest, data in stored if leak.is_in_file(bytes(data))]


def _holds(leak: Leak, body: str) -> bool:
    try:
        value = json.loads(body)
    except ValueError:
        return True  # its chain does not verify, which is then reported
    return bool(leak.masked("", value) != value)


def _is_at_rest(run: Run) -> bool:
    return run.has_ended and run.lease_until is None and not run.applying_to


def forget(actor: Actor, chain: Chain, removal: Removal, *, dry_run: bool = False) -> Removed:
    """Remove content from one chain, and stored files from its run."""
    with _locked(actor, chain) as ledger:
        # A worker on a live run would store the value again, and a masked plan is not the one that was approved.
        if isinstance(ledger, Change) and not _is_at_rest(ledger.run):
            raise Conflict("wrong_state", "The run is not over. Cancel it or let it end, then do this again.")
        # If forged content were replaced, the signed event would make the forgery verify.
        if fault := verify_chain(ledger.chain):
            raise Conflict("broken_record", f"Its record does not verify. Event {fault.seq}: {fault.reason}.")
        replaced = {}
        for digest, replacement in _replacements(ledger.chain, removal):
            replaced[digest] = replacement.digest
            if not dry_run:
                # The old salt goes too: with it, a guess at the value could be tested against the digest.
                Content.objects.filter(pk=digest).update(salt=replacement.salt, body=replacement.body)
        files = removal.files(chain.run_id) if chain.run_id else ()
        removed = Removed(len(replaced), len(files))
        if removed and not dry_run:
            for digest in files:
                StoredFile.objects.filter(run=chain.run_id, hash=digest).delete()
            counts = {"count": removed.pieces, "stand_ins": replaced, "stored_files": removed.files}
            ledger.record(EventKind.CONTENT_REMOVED, removal.why | counts)
            if chain.run_id is None:  # it holds the accepted tools, which processes keep in memory
                Project.objects.update(tools_stamp=secrets.token_hex(8))
        return removed


def _locked(actor: Actor, chain: Chain) -> AbstractContextManager[Ledger]:
    return change(chain.run_id, actor) if chain.run_id else system_change(actor)


def _replacements(chain: Chain, removal: Removal) -> Iterator[tuple[str, Content]]:
    events = chain.events.only("chain", "body").iterator()
    names = {digest: name for event in events for name, digest in named_content(event.fields)}
    # A restore can add an attempt whose call no event names.
    names |= dict.fromkeys(Attempt.objects.filter(step__run__chain=chain).values_list("call", flat=True), "call")
    # One at a time: they can be large, and SQLite may show a row again that changed under an open cursor.
    for digest in list(chain.contents.values_list("digest", flat=True)):
        content = Content.objects.get(pk=digest)
        value = removal.replacement(names.get(digest, ""), content)
        if dumps(value) != content.body:
            yield digest, new_content(value)
