"""One worker at a time holds a run. Its fencing number shuts out a holder that has been replaced."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from runs.actions.calls import charge_lost
from runs.actions.change import Change, change, writing
from runs.actions.progress import ProgressUpdate, store_progress
from runs.actions.steps import recover
from runs.audit.ledger import SYSTEM
from runs.models import EventKind, Job, Queue, Run
from runs.state.pause import are_all_paused


class LeaseLost(Exception):
    pass


def _term() -> timedelta:
    return timedelta(seconds=settings.AGENTUI.lease_seconds)


def _is_due(until: datetime, now: datetime) -> bool:
    return until - now < _term() * 2 / 3


@dataclass
class Lease:
    run_id: int
    fence: int
    until: datetime
    stored_texts: dict[int, str] = field(default_factory=dict)  # by step: the streamed text that is in the database

    @property
    def is_valid(self) -> bool:
        return timezone.now() < self.until

    @contextmanager
    def change(self) -> Iterator[Change]:
        """A change to the run, which raises LeaseLost if another worker has taken it, and renews the lease if due."""
        with change(self.run_id, SYSTEM) as c:
            if c.run.fence != self.fence:
                raise LeaseLost
            until = c.run.lease_until
            if until is None or _is_due(until, c.now):
                until = c.run.lease_until = c.run.due_at = c.now + _term()
            yield c
        self.until = until


def keep_alive(held: Sequence[tuple[Lease, Mapping[int, str]]]) -> list[Lease]:
    """Renew the leases that are due, and store the text that each run's steps have streamed, in one transaction.

    Returns the leases for which that was done.
    """
    now = timezone.now()
    wanted = [(lease, texts) for lease, texts in held if texts or _is_due(lease.until, now)]
    if not wanted:
        return []
    # Masking takes time, so it is done before the lock.
    updates = [(lease, ProgressUpdate.of(lease.run_id, texts, lease.stored_texts)) for lease, texts in wanted]
    with writing():
        # A run that someone else has locked waits for the next call, so that it holds up none of the others.
        runs = Run.objects.select_for_update(skip_locked=True, no_key=True).filter(lease_until__isnull=False)
        fences = dict(runs.filter(pk__in=[lease.run_id for lease, _ in wanted]).values_list("pk", "fence"))
        ours = [(lease, update) for lease, update in updates if fences.get(lease.run_id) == lease.fence]
        until = timezone.now() + _term()
        Run.objects.filter(pk__in=[lease.run_id for lease, _ in ours]).update(lease_until=until, due_at=until)
        store_progress([update for _, update in ours])
    for lease, update in ours:
        lease.until = until
        lease.stored_texts |= update.texts
    return [lease for lease, _ in ours]


def claim(run_id: int, *, to_plan: bool) -> Lease | None:
    """Take the run's lease. None if another worker holds it, or the run has no work of this kind."""
    with change(run_id, SYSTEM) as c:
        run = c.run
        Job.objects.filter(run=run, message__key=Queue.PLANNING if to_plan else Queue.EXECUTION).delete()
        if c.is_leased or to_plan != run.needs_planner:
            return None
        if run.lease_until:
            run.crashes += 1
            c.record(EventKind.RUN_RECOVERED, {"crashes": run.crashes})
            charge_lost(c)
            recover(c)
            run.progress.all().delete()
        run.fence, run.wakes = run.fence + 1, 0
        if not run.needs_worker:
            release(c)
            return None
        # Changes that a dead worker left half applied are completed even during a pause.
        if not run.is_workspace_served or (not run.applying_to and are_all_paused()):
            release(c, due_at=c.now)  # the reaper sends the next job once the run can go on
            return None
        run.lease_until = run.due_at = c.now + _term()
        return Lease(run.pk, run.fence, run.lease_until)


def release(c: Change, *, due_at: datetime | None = None) -> None:
    c.run.lease_until, c.run.due_at = None, due_at
    c.run.progress.all().delete()


def wake_if_due(run_id: int) -> None:
    with change(run_id, SYSTEM) as c:
        if c.run.due_at and c.run.due_at <= c.now:
            c.wake()
