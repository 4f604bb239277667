"""The thread that holds a run's lease and does all its writing. Tools reach the database only through it."""

import asyncio
import ctypes
import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import timedelta
from multiprocessing.sharedctypes import RawValue
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connection
from django.db.models import QuerySet
from django.utils import timezone

from runs.actions.change import Change
from runs.actions.leases import Lease, LeaseLost
from runs.engine.llm.model import ModelError
from runs.masking import mask
from runs.models import Chain, Progress, Run, prepared
from runs.worker.loop import Work

logger = logging.getLogger("agentui")
T = TypeVar("T")

_TICK = 0.1
_PATIENCE = timedelta(hours=1)
_WARNING_SECONDS = 30
_PROGRESS_CHARACTERS = 50_000
# Set when the server is stopping. It is in shared memory, so the workers that are forked later see it.
draining = RawValue(ctypes.c_bool, False)


class Writer:
    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self.behind = True  # someone else has written to the run since we last read it
        self._seq = 0
        self._bell = threading.Event()
        self._errands: deque[tuple[Callable[[Change], Any], Future[Any]]] = deque()
        self._progress: dict[int, str] = {}
        self._next_tick = self._next_warning = 0.0
        self._closed = False

    # From the event loop.

    async def submit(self, errand: Callable[[Change], T]) -> T:
        """Have the writer run this in a transaction. It is run even if the caller is cancelled meanwhile."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._errands.append((errand, future))
        self._bell.set()
        if self._closed:
            raise LeaseLost
        return await asyncio.wrap_future(future)

    def show(self, step: int, text: str) -> None:
        self._progress[step] = text

    # From the writing thread.

    def launch(self, coroutine: Coroutine[Any, Any, T]) -> Work[T]:
        return Work(coroutine, self._bell.set)

    @contextmanager
    def change(self) -> Iterator[Change]:
        with self.lease.change() as c:
            self.behind |= c.chain.seq != self._seq
            yield c
        self._seq = c.chain.seq

    def catch_up(self) -> None:
        """Call before reading the run again, so that whatever is written during the read is noticed."""
        self._seq, self.behind = self._head(), False

    def work(self, turn: Callable[[], bool]) -> None:
        """Take turns until one returns False. Raises LeaseLost."""
        try:
            while self._try(turn):
                self._bell.wait(0 if self.behind else max(self._next_tick - time.monotonic(), 0))
                self._bell.clear()
        finally:
            self._closed = True
            while self._errands:
                self._errands.popleft()[1].set_exception(LeaseLost())

    def is_working(self, work: Work[Any], wanted: QuerySet[Run]) -> bool:
        """A turn that only waits. It cancels the work if the server stops, or the run leaves `wanted`."""
        if self.behind:
            self.catch_up()
            if not wanted.filter(pk=self.lease.run_id).exists():
                work.cancel()
        if draining.value:
            work.cancel()
        return not work.is_done

    def _try(self, turn: Callable[[], bool]) -> bool:
        try:
            self._run_errands()
            if time.monotonic() >= self._next_tick:
                self._tick()
            return turn()
        except (OperationalError, InterfaceError) as error:
            # Results stay in memory until the database is back. That is safe past the lease, as writes check the fence.
            if timezone.now() > self.lease.until + (timedelta() if draining.value else _PATIENCE):
                raise LeaseLost from error
            if time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + _WARNING_SECONDS
                logger.warning("Run %s cannot be written (%s); trying again.", self.lease.run_id, error)
            connection.close_if_unusable_or_obsolete()
            self.behind = True
            time.sleep(2 * _TICK)
            return True

    def _run_errands(self) -> None:
        if not (batch := list(self._errands)):
            return
        answers: list[object] = []
        with self.change() as c:
            for errand, _ in batch:
                try:
                    answers.append(errand(c))
                except ModelError as refusal:
                    answers.append(refusal)
        for answer in answers:
            future = self._errands.popleft()[1]
            if isinstance(answer, ModelError):
                future.set_exception(answer)
            else:
                future.set_result(answer)

    def _tick(self) -> None:
        self._next_tick = time.monotonic() + _TICK
        self.lease.renew_if_due()
        self.behind |= self._head() != self._seq
        texts = {step: self._progress.pop(step) for step in list(self._progress)}
        if texts:
            rows = [
                Progress(run_id=self.lease.run_id, step=step, text=_showable(text), updated_at=timezone.now())
                for step, text in texts.items()
            ]
            Progress.objects.bulk_create(
                rows, update_conflicts=True, unique_fields=["run", "step"], update_fields=["text", "updated_at"]
            )

    def _head(self) -> int:
        """Checks the fence too, so that a replaced worker never takes its successor's state for its own."""
        chain = prepared.get(Chain, "run_id", self.lease.run_id)
        run = prepared.get(Run, "id", self.lease.run_id)  # second, so that the fence held when the head was read
        if chain is None or run is None or run.fence != self.lease.fence:
            raise LeaseLost
        return chain.seq


def _showable(text: str) -> str:
    return mask(text)[-_PROGRESS_CHARACTERS:].replace("\0", "\ufffd")
