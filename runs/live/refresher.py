"""Working out what each viewer lacks. What viewers share is rendered once.

A commit begins a round, in which every viewer's feeds are looked up again. That costs queries for each person, so
one viewer goes first for all its peers, who get its news at once. Their own turns follow, a few at each look.
"""

import logging
import time
from collections.abc import Hashable
from dataclasses import dataclass

from django.db import Error, connection

from runs.errors import NotFound
from runs.live.pages import Feed, feeds
from runs.live.parts import Part, changed, message
from runs.live.viewer import Viewer, still_signed_in

logger = logging.getLogger("agentui")

# The policy file, the workspace and the clock change without the database knowing.
_LOOK_ANYWAY = 2.0
# All pages share one thread, so a costly one rests for a multiple of its cost before it is made again.
_COSTLY, _REST, _REST_IF_UNSTAMPED = 0.04, 2, 30
_TIME_FOR_PEERS = 0.005

Deliveries = dict[Viewer, str | None]  # None: close


@dataclass(frozen=True)
class _Topic:
    stamp: Hashable | None
    parts: list[Part]
    made_at: float
    cost: float


class Refresher:
    def __init__(self) -> None:
        self.round = 0
        self._version: object = None
        self._next_round = 0.0
        self._topics: dict[Hashable, _Topic] = {}
        self._seen: set[Hashable] = set()  # the topics that have been brought up to date in this round
        self._news: dict[Hashable, str] = {}  # of this look
        self._peers_wait = False

    def has_work(self, viewers: list[Viewer]) -> bool:
        """Even if nothing more is committed."""
        return self._version is None or any(map(self._is_behind, viewers))

    def forget(self, viewers: list[Viewer]) -> None:
        """After a look that broke off, nobody knows who has what."""
        self._version = None
        for viewer in viewers:
            viewer.has.clear()

    def look(self, viewers: list[Viewer]) -> Deliveries:
        admitted = still_signed_in(viewers) if self._begin_round() else set(viewers)
        behind = sorted(filter(self._is_behind, admitted), key=lambda viewer: viewer.round)
        deliveries: Deliveries = dict.fromkeys(set(viewers) - admitted)
        if not behind:
            return deliveries
        self._news = {}
        keys = self._take_turns(behind)
        for viewer in admitted:
            own = keys.get(viewer, list(viewer.has))
            if own is None:
                deliveries[viewer] = None
            elif text := self._catch_up(viewer, own):
                deliveries[viewer] = text
        self._topics = {key: self._topics[key] for viewer in admitted for key in viewer.has}
        self._seen &= self._topics.keys()
        return deliveries

    def _begin_round(self) -> bool:
        version, now = _data_version(), time.monotonic()
        if version == self._version and now < self._next_round:
            return False
        self._version, self._next_round, self._seen = version, now + _LOOK_ANYWAY, set()
        self.round += 1
        return True

    def _is_behind(self, viewer: Viewer) -> bool:
        return viewer.round < self.round or not viewer.has

    def _take_turns(self, behind: list[Viewer]) -> dict[Viewer, list[Hashable] | None]:
        keys: dict[Viewer, list[Hashable] | None] = {}
        served: set[Hashable] = set()
        for viewer in behind:
            if not viewer.has or viewer.peers not in served:
                keys[viewer] = self._refresh(viewer)
                served |= {viewer.peers} if keys[viewer] else set()
        # News goes out without waiting for the peers' turns, but never twice in a row.
        self._peers_wait = any(self._news.values()) and not self._peers_wait
        deadline = time.monotonic() + (0 if self._peers_wait else _TIME_FOR_PEERS)
        for viewer in behind:
            if viewer not in keys and time.monotonic() < deadline:
                keys[viewer] = self._refresh(viewer)
        return keys

    def _refresh(self, viewer: Viewer) -> list[Hashable] | None:
        """The viewer's topics, brought up to date. None if its page is not to be had."""
        try:
            found = feeds(viewer.page, viewer.user)
            for feed in found:
                if feed.key not in self._seen:
                    self._remake(feed)
                    self._seen.add(feed.key)
        except NotFound:
            return None
        except Error:
            raise
        except Exception:
            logger.exception("%s could not be made; its sockets are closed.", viewer.page)
            return None
        viewer.round = self.round
        viewer.peers = (viewer.page, viewer.user.role, *(feed.key for feed in found if feed.stamp is not None))
        return [feed.key for feed in found]

    def _remake(self, feed: Feed) -> None:
        old, began = self._topics.get(feed.key), time.monotonic()
        if old:
            age = began - old.made_at
            is_same = feed.stamp is not None and old.stamp == feed.stamp
            if is_same and not (feed.reads_files and age > max(_LOOK_ANYWAY / 2, _REST_IF_UNSTAMPED * old.cost)):
                return
            if old.cost > _COSTLY and age < _REST * old.cost:
                self._version = None  # look again soon
                return
        parts = feed.parts()
        cost = time.monotonic() - began
        self._news[feed.key] = message(changed(old.parts if old else [], parts))
        self._topics[feed.key] = _Topic(feed.stamp, parts, began + cost, cost)

    def _catch_up(self, viewer: Viewer, keys: list[Hashable]) -> str:
        had, viewer.has = viewer.has, set(keys)
        return "".join(self._news.get(key, "") if key in had else message(self._topics[key].parts) for key in keys)


def _data_version() -> object:
    """Differs whenever another connection has committed. On SQLite it means something only on the same connection."""
    query = "PRAGMA data_version" if connection.vendor == "sqlite" else "SELECT pg_current_snapshot()::text"
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()
