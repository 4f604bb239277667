"""Fan-out: notice that the database has changed, render what differs once, and queue it for each socket."""

import asyncio
import logging
import time
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from django.contrib.sessions.models import Session
from django.db import Error, connection
from django.utils import timezone

from runs.errors import NotFound
from runs.live.pages import Feed, Page, feeds
from runs.live.parts import Part, changed, message
from runs.models import User

logger = logging.getLogger("agentui")

_POLL = 0.04
# The policy file, the workspace and the clock change without the database knowing.
_LOOK_ANYWAY = 2.0
_QUEUE = 16
# All pages share one thread, so a costly one rests for a multiple of its cost before it is made again.
_REST, _REST_IF_UNSTAMPED = 2, 30


@dataclass(eq=False)
class Viewer:
    page: Page
    user: User
    session: str
    outbox: asyncio.Queue[str | None] = field(default_factory=lambda: asyncio.Queue(_QUEUE))  # None: close
    has: set[Hashable] = field(default_factory=set)  # the feeds whose whole state it has been sent

    def deliver(self, text: str | None) -> None:
        if self.outbox.full():
            # It has fallen behind: drop the backlog, and send the current state at the next look.
            while not self.outbox.empty():
                self.outbox.get_nowait()
            self.has.clear()
            if text is not None:
                return
        self.outbox.put_nowait(text)


@dataclass
class _Topic:
    stamp: Hashable | None
    parts: list[Part]
    made_at: float
    cost: float
    news: str = ""


class Hub:
    def __init__(self) -> None:
        self._viewers: set[Viewer] = set()
        self._watching: asyncio.Task[None] | None = None
        # One thread, so one connection: SQLite's data_version means something only on the same one.
        self._thread = ThreadPoolExecutor(1, "live")
        self._topics: dict[Hashable, _Topic] = {}
        self._version: object = None
        self._next_look = 0.0

    def join(self, viewer: Viewer) -> None:
        self._viewers.add(viewer)
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())

    def leave(self, viewer: Viewer) -> None:
        self._viewers.discard(viewer)

    async def _watch(self) -> None:
        loop = asyncio.get_running_loop()
        while self._viewers:
            for viewer, text in await loop.run_in_executor(self._thread, self._look_safely, list(self._viewers)):
                viewer.deliver(text)
            await asyncio.sleep(_POLL)

    def _look_safely(self, viewers: list[Viewer]) -> list[tuple[Viewer, str | None]]:
        try:
            return self._look(viewers)
        except Exception:
            logger.exception("Live pages could not be refreshed; trying again.")
            connection.close()
            for viewer in viewers:
                viewer.has.clear()
            time.sleep(1)
            return []

    def _look(self, viewers: list[Viewer]) -> list[tuple[Viewer, str | None]]:
        version, is_due = _data_version(), time.monotonic() >= self._next_look
        if version == self._version and not is_due and all(viewer.has for viewer in viewers):
            return []
        self._version = version
        if is_due:
            self._next_look = time.monotonic() + _LOOK_ANYWAY
        topics: dict[Hashable, _Topic] = {}
        keys: dict[tuple[Page, int], list[Hashable] | None] = {}
        deliveries: list[tuple[Viewer, str | None]] = []
        admitted = _still_signed_in(viewers)
        for viewer in viewers:
            seat = (viewer.page, viewer.user.pk)
            if viewer in admitted and seat not in keys:
                keys[seat] = self._refresh(viewer, topics)
            own = keys[seat] if viewer in admitted else None
            if own is None:
                deliveries.append((viewer, None))
                continue
            text = "".join(topics[key].news if key in viewer.has else message(topics[key].parts) for key in own)
            viewer.has = set(own)
            deliveries += [(viewer, text)] if text else []
        self._topics = topics
        return deliveries

    def _refresh(self, viewer: Viewer, topics: dict[Hashable, _Topic]) -> list[Hashable] | None:
        """The viewer's topics, brought up to date. None if its page is not to be had."""
        try:
            found = feeds(viewer.page, viewer.user)
            for feed in found:
                if feed.key not in topics:
                    topics[feed.key] = self._topic(feed)
        except NotFound:
            return None
        except Error:
            raise
        except Exception:
            logger.exception("%s could not be made; its sockets are closed.", viewer.page)
            return None
        return [feed.key for feed in found]

    def _topic(self, feed: Feed) -> _Topic:
        old, began = self._topics.get(feed.key), time.monotonic()
        if old:
            age = began - old.made_at
            is_same = feed.stamp is not None and old.stamp == feed.stamp
            if is_same and not (feed.reads_files and age > max(_LOOK_ANYWAY / 2, _REST_IF_UNSTAMPED * old.cost)):
                return replace(old, news="")
            if old.cost > _POLL and age < _REST * old.cost:
                self._version = None  # look again soon
                return replace(old, news="")
        parts = feed.parts()
        cost = time.monotonic() - began
        return _Topic(feed.stamp, parts, began + cost, cost, message(changed(old.parts if old else [], parts)))


def _data_version() -> object:
    """Differs whenever another connection has committed."""
    query = "PRAGMA data_version" if connection.vendor == "sqlite" else "SELECT pg_current_snapshot()::text"
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()


def _still_signed_in(viewers: list[Viewer]) -> set[Viewer]:
    """Those whose session lives, and whose role and password are as they were when the socket opened."""
    sessions = Session.objects.filter(pk__in={viewer.session for viewer in viewers}, expire_date__gt=timezone.now())
    alive = set(sessions.values_list("pk", flat=True))
    users = User.objects.filter(pk__in={viewer.user.pk for viewer in viewers}, is_active=True)
    standing = set(users.values_list("pk", "role", "password"))
    return {v for v in viewers if v.session in alive and (v.user.pk, v.user.role, v.user.password) in standing}


hub = Hub()
