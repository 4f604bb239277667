"""A limit on processor time, for checks whose cost depends on their input. The work must call `check_time`."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Processor time, so that a busy machine does not turn a sound plan into a refused one.
_DEADLINE: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    pass


class _Charged(threading.local):
    seconds = 0.0


_charged = _Charged()


def _clock() -> float:
    return time.thread_time() + _charged.seconds


def charge(seconds: float) -> None:
    """Count the processor time that another process has spent on this thread's work."""
    _charged.seconds += seconds


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Limit the processor time of a block. When limits are nested, the one that ends first applies."""
    outer = _DEADLINE.set(min(_clock() + seconds, _DEADLINE.get()))
    try:
        yield
    finally:
        _DEADLINE.reset(outer)


def check_time() -> float:
    """The seconds that are left. Raises OutOfTime if there are none."""
    remaining = _DEADLINE.get() - _clock()
    if remaining <= 0:
        raise OutOfTime
    return remaining
