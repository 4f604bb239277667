"""One event loop for each worker process, on which the tools of all its runs wait."""

import asyncio
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, Generic, TypeVar

T = TypeVar("T")
# For files and name look-ups. With asyncio's default of a few, some long searches would hold up every other run.
_BLOCKING_THREADS = 64
_making_loop = threading.Lock()


@cache
def _loop_of(pid: int) -> asyncio.AbstractEventLoop:
    """This process's event loop. Each process needs its own, because the loop's thread does not survive a fork."""
    loop = asyncio.new_event_loop()
    loop.set_default_executor(ThreadPoolExecutor(_BLOCKING_THREADS, "blocking"))
    threading.Thread(target=_run_for_ever, args=(loop,), name="tools", daemon=True).start()
    return loop


def _run_for_ever(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # asyncio lets these out of the loop when any task raises one. Every run in the process would hang.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


class Work(Generic[T]):
    """A coroutine on the loop, seen from a run's turn. It is done only once it has really stopped."""

    def __init__(self, coroutine: Coroutine[Any, Any, T], on_done: Callable[[], None]) -> None:
        with _making_loop:  # or two turns that begin together would each make one
            self._loop = _loop_of(os.getpid())
        self._task: asyncio.Task[T]
        self._done = threading.Event()
        self._cancelling = False

        def finished(_: object) -> None:
            self._done.set()
            on_done()

        def begin() -> None:
            self._task = self._loop.create_task(coroutine)
            self._task.add_done_callback(finished)

        self._loop.call_soon_threadsafe(begin)

    @property
    def is_done(self) -> bool:
        return self._done.is_set()

    def cancel(self, unless: Callable[[], bool] = lambda: False) -> None:
        """`unless` is asked on the loop, so the coroutine cannot move on between the answer and the cancellation."""

        def cancel() -> None:
            # Only once, because a second cancellation would interrupt the recording of the first.
            if not (self._cancelling or unless()):
                self._cancelling = True
                self._task.cancel()

        self._loop.call_soon_threadsafe(cancel)

    def result(self) -> T | None:
        """Wait for the coroutine to end, and return its result, or None if it was cancelled."""
        self._done.wait()
        return None if self._task.cancelled() else self._task.result()
