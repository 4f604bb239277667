"""Removes again, from a restored backup, the content that was removed after the backup was made."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from django.db import DatabaseError

from runs.actions.change import change
from runs.actions.forgetting import Removal, Removed, forget
from runs.audit.ledger import SYSTEM
from runs.audit.proof import content_hash, read_event
from runs.audit.verify import is_sealed
from runs.engine.values import Json, counted
from runs.errors import Conflict
from runs.models import Chain, Content, Event, EventKind, RunStatus, StoredFile
from runs.state.stored_files import kept_hashes

_CANCELLED = "The run was restored from a backup. It had ended since, and its content had been removed."


@dataclass
class LostRemovals:
    """The removals in the database that a restore replaces. A removed value is not known, but what replaced it is."""

    events: list[Event] = field(default_factory=list)
    bodies: dict[str, str] = field(default_factory=dict)  # of the replacements, by the hash that an event gives each
    files: dict[str, set[str]] = field(default_factory=dict)  # by chain: the stored files left, if any were deleted

    @classmethod
    def read(cls) -> "LostRemovals":
        found = cls()
        with suppress(DatabaseError):
            events = Event.objects.filter(kind=EventKind.CONTENT_REMOVED).order_by("seq")
            found.events = [e for e in events.only("chain", "seq", "body", "hash", "signature") if read_event(e.body)]
            stored = Content.objects.filter(chain__in=events.values("chain")).values_list("digest", "salt", "body")
            for digest, salt, body in stored.iterator(chunk_size=50):
                if (actual := content_hash(salt, body)) != digest:
                    found.bodies[actual] = body
            for name in {event.chain_id for event in found.events if _deleted_files(event)}:
                left = found.files[name] = set()  # if the store cannot be read, all of the run's files go
                with suppress(DatabaseError):
                    left.update(StoredFile.objects.filter(run__chain=name).values_list("hash", flat=True))
        return found

    @cached_property
    def _by_chain(self) -> dict[str, list[Event]]:
        """The events that the restored backup lacks, and that removed content or files which it has.

        Only signed ones count, since an intruder's changes may be the reason for the restore.
        """
        lost = defaultdict(list)
        for event in filter(is_sealed, self.events):
            digests = Content.objects.filter(chain=event.chain_id).values_list("digest", flat=True)
            is_restored = Event.objects.filter(chain=event.chain_id, seq=event.seq, hash=event.hash).exists()
            has_files = _deleted_files(event) and StoredFile.objects.filter(run__chain=event.chain_id).exists()
            if not is_restored and (has_files or event.fields["data"]["stand_ins"].keys() & set(digests)):
                lost[event.chain_id].append(event)
        return lost

    def end_their_runs(self) -> list[str]:
        """Cancel the runs that were live at the backup and have lost content since, for they had ended by then."""
        said = []
        for name in self._by_chain:
            if (run := Chain.objects.get(pk=name).run) and not run.has_ended:
                with suppress(Conflict), change(run.pk, SYSTEM) as c:
                    c.record(EventKind.RUN_CANCELLED, comment=_CANCELLED)
                    c.end(RunStatus.CANCELLED)
                    said.append(f"Run {run.pk} is cancelled: it ended after the backup, and content of it was removed.")
        return said

    def repeat(self) -> list[str]:
        """Remove the content again, and return what to tell the person who restores."""
        said, count = [], 0
        for name, events in self._by_chain.items():
            try:
                count += bool(self._repeat(Chain.objects.get(pk=name), events))
            except Conflict as error:
                said.append(f"What was removed from {name} is back. {error.message} Run `agentui forget` again.")
        if count:
            said.append(f"What was removed after the backup has been removed again from {counted(count, 'record')}.")
        return said

    def _repeat(self, chain: Chain, events: list[Event]) -> Removed:
        hashes = {digest: new for event in events for digest, new in event.fields["data"]["stand_ins"].items()}
        if not self.bodies.keys() >= set(hashes.values()):
            raise Conflict("broken_record", "The text that replaced it was damaged or changed.")

        def replacement(name: str, content: Content) -> Json:
            return json.loads(self.bodies[hashes[content.digest]]) if content.digest in hashes else content.value

        def files(run_id: int) -> set[str]:
            return (
                kept_hashes(run_id) - self.files.get(chain.name, set()) if any(map(_deleted_files, events)) else set()
            )

        # `forget` adds its own count and replacements to the reason.
        return forget(SYSTEM, chain, Removal([chain], replacement, files, events[-1].fields["data"]))


def _deleted_files(event: Event) -> bool:
    data = event.fields.get("data")
    return isinstance(data, dict) and bool(data.get("stored_files"))
