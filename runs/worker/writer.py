"""The link between one run's tools, which are on the event loop, and the database.

A run is worked on in turns, one at a time, and only a turn may use the database. A tool that needs it submits an
operation, which the next turn carries out.
"""

import asyncio
import ctypes
import logging
import time
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import timedelta
from multiprocessing.sharedctypes import RawValue
from typing import Any, TypeAlias, TypeVar

from django.db import InterfaceError, OperationalError, connection
from django.db.models import QuerySet
from django.utils import timezone

from runs.actions.change import Change
from runs.actions.leases import Lease, LeaseLost
from runs.engine.llm.model import ModelError
from runs.models import Run
from runs.worker.loop import Work

logger = logging.getLogger("agentui")
T = TypeVar("T")
# The work on a run, as a generator. It yields whenever it has to wait, and is resumed for its next turn.
Turns: TypeAlias = Generator[None, None, None]

_PAUSE_AFTER_ERROR = 0.2
_LONGEST_OUTAGE = timedelta(hours=1)
_WARNING_SECONDS = 30
# Set when the server is stopping. It is in shared memory, so the processes that are forked later see it.
draining = RawValue(ctypes.c_bool, False)


class Writer:
    def __init__(self, lease: Lease, request_turn: Callable[["Writer"], None]) -> None:
        self.lease = lease
        self.behind = True  # someone else has written to the run since we last read it
        self.catch_ups = 0  # counted, so that each of several previewers can tell whether it has read the run since
        self.restricts = False  # whether the submitted operations record their content as restricted
        self._request_turn = request_turn
        self._seq = 0  # the last event that we wrote or read
        self._reported_seq = 0  # the last event that the host has seen in the database
        self._is_replaced = False
        self._is_told_to_stop = False
        self._operations: deque[tuple[Callable[[Change], Any], Future[Any]]] = deque()
        self._progress: dict[int, str] = {}
        self._stored_progress: dict[int, str] = {}
        self._next_warning = 0.0
        self._closed = False

    @property
    def is_stopping(self) -> bool:
        """Whether to start nothing more, and let the run go once its side effects have ended."""
        return self._is_told_to_stop or draining.value

    def stop(self) -> None:
        """All runs are paused. This is for good, even if the pause ends at once: the run's next job goes on with it."""
        if not self._is_told_to_stop:
            self._is_told_to_stop = True
            self.request_turn()

    # Called from the event loop.

    async def submit(self, operation: Callable[[Change], T]) -> T:
        """Have the next turn run this in a transaction. It is run even if the caller is cancelled meanwhile."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._operations.append((operation, future))
        self.request_turn()
        if self._closed:
            raise LeaseLost
        return await asyncio.wrap_future(future)

    def show(self, step: int, text: str) -> None:
        self._progress[step] = text

    def request_turn(self) -> None:
        self._request_turn(self)

    # Called by the host, between or beside the turns.

    def report(self, fence: int | None, seq: int) -> None:
        """Take note of the run's fencing number and last event, as they are in the database."""
        self._reported_seq = seq
        self._is_replaced = fence != self.lease.fence
        if self._is_replaced or seq > self._seq:
            self.request_turn()

    def unstored_progress(self) -> dict[int, str]:
        """The streamed text of each step whose text has changed since it was last stored."""
        return {step: text for step, text in self._progress.copy().items() if self._stored_progress.get(step) != text}

    def note_stored(self, progress: dict[int, str]) -> None:
        self._stored_progress |= progress

    def close(self) -> None:
        """Fail the waiting operations, because no more turns will come."""
        self._closed = True
        while self._operations:
            self._operations.popleft()[1].set_exception(LeaseLost())

    # Called in a turn.

    def launch(self, coroutine: Coroutine[Any, Any, T]) -> Work[T]:
        return Work(coroutine, self.request_turn)

    @contextmanager
    def change(self) -> Iterator[Change]:
        with self.lease.change() as c:
            self.behind |= c.chain.seq != self._seq
            yield c
        self._seq = c.chain.seq

    def catch_up(self) -> None:
        """Call before reading the run again, so that whatever is written during the read is noticed.

        It checks the fence too, so that a replaced worker never takes its successor's state for its own.
        """
        held = Run.objects.filter(pk=self.lease.run_id, fence=self.lease.fence)
        seq = held.values_list("chain__seq", flat=True).first()
        if seq is None:
            raise LeaseLost
        self._seq, self.behind = seq, False
        self.catch_ups += 1

    def work(self, turn: Callable[[], bool]) -> Turns:
        """Take turns until one returns False. Raises LeaseLost."""
        while self._try(turn):
            if self.behind:
                self.request_turn()
            yield

    def is_working(self, work: Work[Any], wanted: QuerySet[Run]) -> bool:
        """Whether the work still goes on. It is cancelled if the worker is stopping, or the run leaves `wanted`."""
        if self.behind:
            self.catch_up()
            if not wanted.filter(pk=self.lease.run_id).exists():
                work.cancel()
        if self.is_stopping:
            work.cancel()
        return not work.is_done

    def _try(self, turn: Callable[[], bool]) -> bool:
        if self._is_replaced:
            raise LeaseLost
        self.behind |= self._reported_seq > self._seq
        try:
            self._run_operations()
            return turn()
        except (OperationalError, InterfaceError) as error:
            # Results stay in memory until the database is back. That is safe past the lease, as writes check the fence.
            if timezone.now() > self.lease.until + (timedelta() if draining.value else _LONGEST_OUTAGE):
                raise LeaseLost from error
            if time.monotonic() >= self._next_warning:
                self._next_warning = time.monotonic() + _WARNING_SECONDS
                logger.warning("Run %s cannot be written (%s); trying again.", self.lease.run_id, error)
            connection.close_if_unusable_or_obsolete()
            self.behind = True
            time.sleep(_PAUSE_AFTER_ERROR)
            return True

    def _run_operations(self) -> None:
        if not (batch := list(self._operations)):
            return
        answers: list[object] = []
        with self.change() as c:
            c.restricts = self.restricts
            for operation, _ in batch:
                try:
                    answers.append(operation(c))
                except ModelError as refusal:
                    answers.append(refusal)
        for answer in answers:
            future = self._operations.popleft()[1]
            if isinstance(answer, ModelError):
                future.set_exception(answer)
            else:
                future.set_result(answer)
