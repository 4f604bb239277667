"""Waiting for a model's service that cannot take a call just now."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar

from runs.engine.llm.model import Busy, Unavailable
from runs.engine.values import counted

PATIENCE_MINUTES = 5
_FIRST_PAUSE = 1.0
_LONGEST_PAUSE = 30.0


class Backoff:
    """The growing pauses between the tries of one call."""

    def __init__(self) -> None:
        self.tries = 0
        self._pause = _FIRST_PAUSE
        self._gives_up_at: float | None = None

    def pause_after(self, error: Busy) -> float:
        """The seconds until the next try. Raises Unavailable when it is no use to wait any longer."""
        self.tries += 1
        self._gives_up_at = self._gives_up_at or time.monotonic() + PATIENCE_MINUTES * 60
        remaining, asked = self._gives_up_at - time.monotonic(), error.retry_after or 0
        if remaining <= 0:
            raise Unavailable(f"{error} That did not change in {counted(PATIENCE_MINUTES, 'minute')} of trying.")
        if asked > remaining:
            raise Unavailable(f"{error} It asks for a wait of {asked:,.0f} seconds, which is more than a call waits.")
        # The pause is randomised, so that calls which were refused at the same moment do not all retry at once.
        pause = self._pause * random.uniform(0.5, 1)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        return max(min(pause, remaining), asked)


class _ToolClock:
    """A tool's time limit, which stands still while the tool has a model call under way."""

    def __init__(self, timeout: asyncio.Timeout) -> None:
        self._timeout = timeout
        self._calls = 0
        self._seconds_left = 0.0

    @contextmanager
    def stopped(self) -> Iterator[None]:
        if self._timeout.expired():
            yield
            return
        now = asyncio.get_running_loop().time
        if (deadline := self._timeout.when()) is not None:
            self._seconds_left = deadline - now()
            self._timeout.reschedule(None)
        self._calls += 1
        try:
            yield
        finally:
            self._calls -= 1
            if not self._calls:
                self._timeout.reschedule(now() + self._seconds_left)


_CLOCKS: ContextVar[tuple[_ToolClock, ...]] = ContextVar("tool clocks", default=())


@asynccontextmanager
async def tool_timeout(seconds: float) -> AsyncIterator[None]:
    """Like `asyncio.timeout`, but the time in model calls is not counted, because those have limits of their own."""
    async with asyncio.timeout(seconds) as timeout:
        outer = _CLOCKS.set((*_CLOCKS.get(), _ToolClock(timeout)))
        try:
            yield
        finally:
            _CLOCKS.reset(outer)


@contextmanager
def tool_clocks_stopped() -> Iterator[None]:
    """Stop the clock of the tool that makes a model call, and those of the tools that it is nested in."""
    with ExitStack() as stack:
        for clock in _CLOCKS.get():
            stack.enter_context(clock.stopped())
        yield
