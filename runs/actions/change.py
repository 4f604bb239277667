"""The rule for concurrency: every change to a run holds that run's lock, and writes its events before it lets go."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from datetime import timedelta

from django.db import connection, transaction

from runs import projects
from runs.access import no_such_run
from runs.actions.announcing import announce
from runs.actions.jobs import send_job
from runs.audit.ledger import Actor, Ledger
from runs.engine.plans.status import StepStatus
from runs.models import CallState, Chain, EventKind, Preview, PreviewStatus, Run, RunOutcome, RunStatus, Step
from runs.models.outside import PENDING
from runs.notifications.outbox import queue_notices

_LONGEST_BACK_OFF = 60
_LONGEST_QUEUE = 20
_queue = threading.Lock()


class Change(Ledger):
    def __init__(self, run: Run, chain: Chain, actor: Actor) -> None:
        super().__init__(chain, actor)
        self.run = run
        self._as_found = deepcopy(_values_of(run))

    @property
    def is_leased(self) -> bool:
        """Whether a worker holds the run's lease, even if that worker has died."""
        return self.run.lease_until is not None and self.run.lease_until > self.now

    def move(self, status: RunStatus) -> None:
        self.run.status, self.run.status_since = status, self.now
        self.run.expires_at, self.run.open_question = None, ""

    def set_expiry(self) -> None:
        hours = projects.policy_file(self.run.project).policy.review_expires_hours
        self.run.expires_at = self.now + timedelta(hours=hours)

    def end(self, status: RunStatus, error: str | None = None, outcome: RunOutcome | None = None) -> None:
        """End the run, and cancel the steps that have not started. Those under way are left to their worker."""
        for step in Step.with_items.filter(run=self.run).unfinished():
            if step.status != StepStatus.RUNNING or (step.sleeps_until and self.run.lease_until is None):
                self.cancel(step)
        self.stop_preview()
        if self.run.wanted_plans > 1:
            self.stop_all_previews()
        self.move(status)
        self.run.is_paused, self.run.outcome = False, outcome or ""
        self.run.error = self.keep(error) if error else None
        if self.run.is_external:
            self.wake()

    def pause_for(self, reason: str) -> None:
        """Pause a running run though no person asked for that, and record why. Its worker then releases it."""
        if self.run.status == RunStatus.RUNNING and not self.run.is_paused:
            self.run.is_paused = True
            self.record(EventKind.RUN_PAUSED, error=reason)

    def stop_preview(self, *, even_if_ready: bool = False) -> None:
        """Mark a running preview as stale. Its worker sees that, and stops its steps."""
        preview = self.run.preview
        if preview and (self.run.is_previewing or (even_if_ready and preview.status == PreviewStatus.READY)):
            self._mark_stale(preview)

    def stop_all_previews(self, among: Collection[int | None] | None = None) -> None:
        """Stop the running previews of the run's alternatives, or only those with these ids."""
        for preview in self.run.previews.filter(status=PreviewStatus.RUNNING).order_by("number"):
            if among is None or preview.pk in among:
                self._mark_stale(preview)

    def _mark_stale(self, preview: Preview) -> None:
        preview.status, preview.ended_at = PreviewStatus.STALE, preview.ended_at or self.now
        preview.save(update_fields=["status", "ended_at"])
        self.record(EventKind.PREVIEW_STALE, preview.named)

    def cancel(self, step: Step) -> None:
        step.status, step.sleeps_until = StepStatus.CANCELLED, None
        step.save(update_fields=["status", "sleeps_until"])
        self.record(EventKind.STEP_CANCELLED, step.named)

    def wake(self) -> None:
        """Send a job, in this same transaction. The reaper sends another if that one is lost.

        An external run has no worker. The reaper judges its pending calls again instead.
        """
        if self.run.is_external and not self.run.needs_planner:
            self.run.outside_calls.filter(state__in=PENDING).update(due_at=self.now)
            return
        if self.is_leased:
            return  # its worker sees the change by itself; if that worker is dead, the lease's end wakes the run
        run = self.run
        send_job(run)
        run.due_at = self.now + timedelta(seconds=min(3 * 2 ** min(run.wakes, 8), _LONGEST_BACK_OFF))
        run.wakes += 1

    def seal(self) -> None:
        super().seal()
        if self.events and self.run.is_external and self.run.status in (RunStatus.RUNNING, RunStatus.WAITING):
            self._update_external_run()
        if self.run.lease_until is None and not self.run.needs_worker:
            self.run.due_at = None
        if changed := [name for name, value in _values_of(self.run).items() if value != self._as_found[name]]:
            self.run.save(update_fields=changed)
        if self.events:
            queue_notices(self.run, self.events)
            announce(self.run.pk)

    def _update_external_run(self) -> None:
        """No worker sets its status. It waits while anything in it needs a person, and expires if it falls silent."""
        run = self.run
        needs_person = (
            run.is_paused
            or run.outside_calls.filter(state=CallState.DEPARTED).exists()
            or (run.version_id and run.steps.filter(status__in=(StepStatus.WAITING, StepStatus.UNKNOWN)).exists())
        )
        status = RunStatus.WAITING if needs_person else RunStatus.RUNNING
        if status != run.status:
            self.move(status)
        self.set_expiry()


def _values_of(run: Run) -> dict[str, object]:
    return {field.name: field.value_from_object(run) for field in Run._meta.concrete_fields}


@contextmanager
def writing() -> Iterator[None]:
    """A write transaction. On SQLite a process's threads queue for it, or newcomers would overtake waiters."""
    queues = connection.vendor == "sqlite" and not connection.in_atomic_block
    # The queue is only for fairness: a thread that waits too long goes on, and the database's own lock decides.
    has_turn = queues and _queue.acquire(timeout=_LONGEST_QUEUE)
    try:
        with transaction.atomic():
            yield
    finally:
        if has_turn:
            _queue.release()


@contextmanager
def change(run_id: int, actor: Actor) -> Iterator[Change]:
    with writing():
        run = Run.objects.select_for_update(no_key=True).filter(pk=run_id).first()
        # Not in one join: after waiting for the lock, PostgreSQL would give the head as it was before.
        chain = Chain.objects.filter(run=run).first() if run else None
        if run is None or chain is None:
            raise no_such_run(run_id)
        changing = Change(run, chain, actor)
        yield changing
        changing.seal()


@contextmanager
def system_change(actor: Actor) -> Iterator[Ledger]:
    with transaction.atomic():
        chain, _ = Chain.objects.select_for_update(no_key=True).get_or_create(name=Chain.SYSTEM)
        ledger = Ledger(chain, actor)
        yield ledger
        ledger.seal()
