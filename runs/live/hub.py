"""Fan-out: while anyone watches, look for changes, and queue them for each socket."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from runs.actions.announcing import GROUP, layer
from runs.live.refresher import Deliveries, Refresher
from runs.live.viewer import Viewer
from runs.models import Run

logger = logging.getLogger("agentui")

_POLL = 0.01
# With Redis, a poll only finds what is not announced: text that a model is writing, and all else if Redis is away.
_POLL_FOR_PROGRESS, _POLL_BEHIND_REDIS = 0.1, 1.0
_PAUSE_AFTER_FAULT = 1.0


class Hub:
    def __init__(self) -> None:
        self._viewers: set[Viewer] = set()
        self._refresher = Refresher()
        # One thread, so one connection, which the refresher needs.
        self._thread = ThreadPoolExecutor(1, "live")
        self._bell = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None
        self._listening: asyncio.Task[None] | None = None

    def join(self, viewer: Viewer) -> None:
        self._viewers.add(viewer)
        self._bell.set()
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        if self._listening is None and settings.AGENTUI.redis_url:
            self._listening = asyncio.create_task(self._listen())

    def leave(self, viewer: Viewer) -> None:
        self._viewers.discard(viewer)

    async def _watch(self) -> None:
        loop = asyncio.get_running_loop()
        while self._viewers:
            self._bell.clear()
            deliveries, pause = await loop.run_in_executor(self._thread, self._look, list(self._viewers))
            for viewer, text in deliveries.items():
                viewer.deliver(text)
                if text is None:
                    self.leave(viewer)
            await asyncio.sleep(_POLL)
            if pause > _POLL:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._bell.wait(), pause - _POLL)

    def _look(self, viewers: list[Viewer]) -> tuple[Deliveries, float]:
        """What to send, and the longest wait before the next look."""
        try:
            return self._refresher.look(viewers), self._pause(viewers)
        except (OperationalError, InterfaceError) as error:
            logger.warning("Live pages cannot use the database (%s); trying again.", str(error).strip())
        except Exception:
            logger.exception("Live pages could not be refreshed; trying again.")
        connection.close()
        self._refresher.forget(viewers)
        return {}, _PAUSE_AFTER_FAULT

    def _pause(self, viewers: list[Viewer]) -> float:
        if not settings.AGENTUI.redis_url or self._refresher.has_work(viewers):
            return _POLL
        at_work = Run.objects.filter(pk__in={viewer.page.run for viewer in viewers}, lease_until__isnull=False)
        return _POLL_FOR_PROGRESS if at_work.exists() else _POLL_BEHIND_REDIS

    async def _listen(self) -> None:
        """Once it has subscribed, the layer connects again by itself."""
        while True:
            try:
                channel = await layer().new_channel()
                await layer().group_add(GROUP, channel)
                while True:
                    await layer().receive(channel)
                    self._bell.set()
            except Exception:  # those who announce say in the log that Redis is away
                with suppress(Exception):
                    await layer().flush()
                await asyncio.sleep(_PAUSE_AFTER_FAULT)


hub = Hub()
