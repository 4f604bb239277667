"""A limit on processor time, for checks whose cost is set by their input. The work itself must look at the clock."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Processor time, so that a busy machine does not turn a sound plan into a refused one.
_DEADLINE: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    pass


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Inside another limit, the earlier of the two holds."""
    outer = _DEADLINE.set(min(time.thread_time() + seconds, _DEADLINE.get()))
    try:
        yield
    finally:
        _DEADLINE.reset(outer)


def check_time() -> float:
    """The seconds that are left. Raises OutOfTime if there are none."""
    left = _DEADLINE.get() - time.thread_time()
    if left <= 0:
        raise OutOfTime
    return left
