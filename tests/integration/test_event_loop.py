"""The one event loop that all of a worker's runs share."""

import asyncio
import sys
import threading

from runs.worker.loop import Work


def test_a_task_that_exits_does_not_stop_the_loop():
    async def leave():
        sys.exit(2)

    async def outlive():
        [outcome] = await asyncio.gather(asyncio.create_task(leave()), return_exceptions=True)
        return outcome.code

    done = threading.Event()
    work = Work(outlive(), done.set)
    assert done.wait(60)
    assert work.result() == 2
