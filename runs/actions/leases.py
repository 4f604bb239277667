"""One worker at a time holds a run. Its fencing number shuts out a holder that has been replaced."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.utils import timezone

from runs.actions.calls import charge_lost
from runs.actions.change import Change, change
from runs.actions.steps import recover
from runs.audit.ledger import SYSTEM
from runs.models import Kind, Run, RunStatus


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

    @property
    def is_valid(self) -> bool:
        return timezone.now() < self.until

    @contextmanager
    def change(self) -> Iterator[Change]:
        """Every write checks the fence, and renews the lease if that is due."""
        with change(self.run_id, SYSTEM) as c:
            if c.run.fence != self.fence:
                raise LeaseLost
            until = c.run.lease_until
            if until is None or _is_due(until, c.now):
                until = c.run.lease_until = c.run.due_at = c.now + _term()
            yield c
        self.until = until

    def renew_if_due(self) -> None:
        now = timezone.now()
        if _is_due(self.until, now):
            until = now + _term()
            if not Run.objects.filter(pk=self.run_id, fence=self.fence).update(lease_until=until, due_at=until):
                raise LeaseLost
            self.until = until


def claim(run_id: int, *, to_plan: bool) -> Lease | None:
    """None if another worker holds the run, or it has no work of this kind."""
    with change(run_id, SYSTEM) as c:
        run = c.run
        if c.is_leased or to_plan != (run.status == RunStatus.PLANNING):
            return None
        if run.lease_until:
            run.crashes += 1
            c.record(Kind.RUN_RECOVERED, {"crashes": run.crashes})
            charge_lost(c)
            recover(c)
            run.progress.all().delete()
        run.fence, run.wakes = run.fence + 1, 0
        if run.status not in (RunStatus.PLANNING, RunStatus.RUNNING):
            release(c)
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
