"""Many runs in one process.

A run that waits for a model, a tool or the network is only a suspended generator here, and a task on the event loop.
A few threads take the runs' turns, and one more looks after all their leases together. So the number of database
connections and polls does not grow with the number of runs.
"""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from django.db import Error, close_old_connections

from runs import projects
from runs.actions.leases import Lease, LeaseLost, keep_alive
from runs.models import Run
from runs.state.pause import are_all_paused
from runs.worker.repeating import repeat_in_background
from runs.worker.writer import Turns, Writer, draining

logger = logging.getLogger("agentui")

# More than one, so that a turn which hashes or compares a large file holds up no other run.
_THREADS = 4
_TICK_SECONDS = 0.1
# Each run gets a turn this often without asking, and so notices that its steps have gone to sleep.
_ROUND_SECONDS = 0.5


class RunHost:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs: dict[Writer, Turns] = {}
        self._on_leave: dict[Writer, Callable[[], None]] = {}
        self._ready: SimpleQueue[Writer] = SimpleQueue()
        self._scheduled: set[Writer] = set()  # these are in `_ready`, or in a turn
        self._requested: set[Writer] = set()  # these have asked for a turn since their last one began
        self._next_round = 0.0

    def __len__(self) -> int:
        return len(self._runs)

    def add(self, lease: Lease, work: Callable[[Writer], Turns], on_leave: Callable[[], None]) -> None:
        writer = Writer(lease, self._request_turn)
        with self._lock:
            self._runs[writer], self._on_leave[writer] = work(writer), on_leave
        self._request_turn(writer)

    def start(self) -> None:
        """Work on the runs in background threads, for as long as the process lives."""
        for number in range(_THREADS):
            threading.Thread(target=self._take_turns, name=f"turns-{number}", daemon=True).start()
        repeat_in_background("Renewing the leases", self._tick, _TICK_SECONDS)

    def _request_turn(self, writer: Writer) -> None:
        with self._lock:
            if writer in self._runs:
                self._requested.add(writer)
                self._schedule(writer)

    def _schedule(self, writer: Writer) -> None:
        if writer in self._requested and writer not in self._scheduled:
            self._scheduled.add(writer)
            self._ready.put(writer)

    def _take_turns(self) -> None:
        while True:
            writer = self._ready.get()
            with suppress(Error):  # the turn meets the same error, and deals with it
                close_old_connections()
            try:
                self._take_turn(writer)
            except Exception:
                # Its lease now runs out, and the run is recovered as after a crash. The other runs go on.
                logger.exception("The work on run %s broke.", writer.lease.run_id)

    def _take_turn(self, writer: Writer) -> None:
        with self._lock:
            self._requested.discard(writer)
        stays = False
        try:
            with suppress(StopIteration, LeaseLost):
                next(self._runs[writer])
                stays = True
        finally:
            with self._lock:
                self._scheduled.discard(writer)
                if not stays:
                    del self._runs[writer]
                    self._requested.discard(writer)
                self._schedule(writer)
            if not stays:
                writer.close()
                self._on_leave.pop(writer)()

    def _tick(self) -> None:
        with self._lock:
            writers = list(self._runs)
        if draining.value or time.monotonic() >= self._next_round:
            self._next_round = time.monotonic() + _ROUND_SECONDS
            if writers:
                projects.every_project()  # one may have been added since these runs came
            for writer in writers:
                self._request_turn(writer)
        if writers:
            _keep_alive(writers)
            _report_changes(writers)
            for writer in writers if are_all_paused() else ():
                writer.stop()


def _keep_alive(writers: list[Writer]) -> None:
    progress = {writer: writer.unstored_progress() for writer in writers}
    kept = keep_alive([(writer.lease, texts) for writer, texts in progress.items()])
    fences = {lease.run_id: lease.fence for lease in kept}
    for writer, texts in progress.items():
        if fences.get(writer.lease.run_id) == writer.lease.fence:
            writer.note_stored(texts)


def _report_changes(writers: list[Writer]) -> None:
    """One query tells every run whether a person has acted on it, or another worker has taken it."""
    runs = Run.objects.filter(pk__in={writer.lease.run_id for writer in writers})
    states = {run_id: (fence, seq) for run_id, fence, seq in runs.values_list("pk", "fence", "chain__seq")}
    for writer in writers:
        writer.report(*states.get(writer.lease.run_id, (None, 0)))
