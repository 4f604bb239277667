"""While anyone watches, look for changes, and queue them for each socket.

One thread only asks the database whether anything was committed. Pages are rendered on other threads, and each run or
list uses one of those at a time. So a page that is slow to make delays only those who watch the same run.
"""

import asyncio
import logging
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection

from runs.actions.announcing import GROUP, layer
from runs.live.pages import clock_stamp
from runs.live.refresher import Deliveries, Refresher
from runs.live.viewer import Viewer
from runs.models import Run

logger = logging.getLogger("agentui")

_POLL = 0.01
# With Redis, a poll only finds what is not announced: text that a model is writing, and all else if Redis is away.
_POLL_FOR_PROGRESS, _POLL_BEHIND_REDIS = 0.1, 1.0
_PAUSE_AFTER_FAULT = 1.0
_RENDERING_THREADS = 8


@dataclass
class _Group:
    """The viewers of one run, or of one list."""

    viewers: set[Viewer] = field(default_factory=set)
    refresher: Refresher = field(default_factory=Refresher)
    version: Hashable = None  # that of the database, just before the last look began
    refreshing: asyncio.Task[None] | None = None

    def needs_look(self, version: Hashable) -> bool:
        return self.refreshing is None and (version != self.version or not all(each.has for each in self.viewers))


class Hub:
    def __init__(self) -> None:
        self._groups: dict[Hashable, _Group] = {}
        # One thread, because SQLite's data version means something only on the same connection.
        self._polling = ThreadPoolExecutor(1, "live-poll")
        self._rendering = ThreadPoolExecutor(_RENDERING_THREADS, "live-render")
        self._bell = asyncio.Event()
        self._watching: asyncio.Task[None] | None = None
        self._listening: asyncio.Task[None] | None = None

    def join(self, viewer: Viewer) -> None:
        self._groups.setdefault(viewer.page.run or viewer.page, _Group()).viewers.add(viewer)
        self._bell.set()
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        if self._listening is None and settings.AGENTUI.redis_url:
            self._listening = asyncio.create_task(self._listen())

    def leave(self, viewer: Viewer) -> None:
        if group := self._groups.get(viewer.page.run or viewer.page):
            group.viewers.discard(viewer)

    async def _watch(self) -> None:
        loop = asyncio.get_running_loop()
        while self._groups:
            self._bell.clear()
            runs = [key for key in self._groups if isinstance(key, int)]
            version, pause = await loop.run_in_executor(self._polling, _poll, runs)
            # A group stays until its look has ended, so that reloading a slow page does not take a second thread.
            self._groups = {key: group for key, group in self._groups.items() if group.viewers or group.refreshing}
            for group in self._groups.values():
                if version is not None and group.needs_look(version):
                    group.version, group.refreshing = version, asyncio.create_task(self._refresh(group))
            await asyncio.sleep(_POLL)
            if pause > _POLL:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._bell.wait(), pause - _POLL)

    async def _refresh(self, group: _Group) -> None:
        loop, viewers = asyncio.get_running_loop(), list(group.viewers)
        deliveries = await loop.run_in_executor(self._rendering, _look, group.refresher, viewers)
        if deliveries is None:
            # After a look that broke off, nobody knows who has what.
            for viewer in viewers:
                viewer.has.clear()
            await asyncio.sleep(_PAUSE_AFTER_FAULT)
        else:
            for viewer, text in deliveries.items():
                viewer.deliver(text)
                if text is None:
                    self.leave(viewer)
        group.refreshing = None
        self._bell.set()  # something may have been committed meanwhile

    async def _listen(self) -> None:
        """Wake the hub at each announcement from Redis. Once subscribed, the layer reconnects by itself."""
        while True:
            try:
                channel = await layer().new_channel()
                await layer().group_add(GROUP, channel)
                while True:
                    await layer().receive(channel)
                    self._bell.set()
            except Exception:  # the announcing processes already log that Redis is down
                with suppress(Exception):
                    await layer().flush()
                await asyncio.sleep(_PAUSE_AFTER_FAULT)


def database_version() -> Hashable:
    """A value that differs after any commit by another connection."""
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA data_version" if connection.vendor == "sqlite" else "SELECT pg_current_snapshot()::text")
        return tuple(cursor.fetchone())


def _poll(runs: list[int]) -> tuple[Hashable | None, float]:
    """A value that differs whenever a page may have changed, and the longest wait before the next poll.

    The value is None if the database cannot be read.
    """
    try:
        version = (database_version(), clock_stamp())
        if not settings.AGENTUI.redis_url:
            return version, _POLL
        at_work = Run.objects.filter(pk__in=runs, lease_until__isnull=False)
        return version, _POLL_FOR_PROGRESS if at_work.exists() else _POLL_BEHIND_REDIS
    except Exception as error:
        _recover_from(error)
        return None, _PAUSE_AFTER_FAULT


def _look(refresher: Refresher, viewers: list[Viewer]) -> Deliveries | None:
    try:
        return refresher.look(viewers)
    except Exception as error:
        _recover_from(error)
        return None


def _recover_from(error: Exception) -> None:
    if isinstance(error, OperationalError | InterfaceError):
        logger.warning("Live pages cannot use the database (%s); trying again.", str(error).strip())
    else:
        logger.error("Live pages could not be refreshed; trying again.", exc_info=error)
    connection.close()


hub = Hub()
