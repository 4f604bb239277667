"""Telling the web processes, through Redis, that a run has changed. They poll too, so nothing depends on it."""

import asyncio
import logging
import os
import threading
from contextlib import suppress
from functools import cache
from queue import Full, Queue
from typing import Any

from channels.layers import get_channel_layer
from django.conf import settings
from django.db import transaction

logger = logging.getLogger("agentui")

GROUP = "runs"
_TIMEOUT_SECONDS = 2


def layer() -> Any:
    return get_channel_layer("announcements")


def announce(run_id: int) -> None:
    if settings.AGENTUI.redis_url:
        transaction.on_commit(lambda: _hand_over(run_id), robust=True)


def _hand_over(run_id: int) -> None:
    # Any announcement makes a web process look at all its pages, so this one is dropped if another is already waiting.
    with suppress(Full):
        _queue_of(os.getpid()).put_nowait(run_id)


@cache
def _queue_of(pid: int) -> Queue[int]:
    """The queue of this process's publishing thread. Each process needs its own: threads do not survive a fork."""
    waiting: Queue[int] = Queue(1)
    threading.Thread(target=_publish, args=(waiting,), name="announcer", daemon=True).start()
    return waiting


def _publish(waiting: Queue[int]) -> None:
    is_down = False
    with asyncio.Runner() as runner:
        while True:
            message = {"type": "run.changed", "run": waiting.get()}
            try:
                runner.run(asyncio.wait_for(layer().group_send(GROUP, message), _TIMEOUT_SECONDS))
                is_down = False
            except Exception as error:
                if not is_down:
                    cause = str(error) or "no answer"
                    logger.warning("Redis cannot be reached (%s). Pages lag until it is back.", cause)
                is_down = True
