"""One person watching one page over a socket: what they have been sent, and what is still queued."""

import asyncio
from collections.abc import Hashable
from dataclasses import dataclass, field

from django.contrib.sessions.models import Session
from django.utils import timezone

from runs.live.pages import Page
from runs.models import Role, User

_QUEUE = 16
# A browser cannot see the protocol's own pings, so a quiet page is sent this. static/live.js waits for it.
HEARTBEAT, HEARTBEAT_SECONDS = "<!-- heartbeat -->", 15.0


@dataclass(eq=False)
class Viewer:
    page: Page
    user: User
    session: str
    roles: frozenset[tuple[int, Role]] = frozenset()  # as in `Audience`, when the socket opened
    outbox: asyncio.Queue[str | None] = field(default_factory=lambda: asyncio.Queue(_QUEUE))  # None: close
    has: set[Hashable] = field(default_factory=set)  # the feeds whose whole state it has been sent

    async def next_message(self) -> str | None:
        try:
            async with asyncio.timeout(HEARTBEAT_SECONDS):
                return await self.outbox.get()
        except TimeoutError:
            return HEARTBEAT

    def deliver(self, text: str | None) -> None:
        if self.outbox.full():
            # It has fallen behind: drop the backlog, and send the current state at the next look.
            while not self.outbox.empty():
                self.outbox.get_nowait()
            self.has.clear()
            if text is not None:
                return
        self.outbox.put_nowait(text)


def still_signed_in(viewers: list[Viewer]) -> set[Viewer]:
    """The viewers whose session is valid, and whose role, groups and password are as when the socket opened."""
    sessions = Session.objects.filter(pk__in={viewer.session for viewer in viewers}, expire_date__gt=timezone.now())
    alive = set(sessions.values_list("pk", flat=True))
    users = User.objects.filter(pk__in={viewer.user.pk for viewer in viewers}, is_active=True)
    now = {user.pk: _access_of(user) for user in users}
    return {v for v in viewers if v.session in alive and now.get(v.user.pk) == _access_of(v.user)}


def _access_of(user: User) -> tuple[object, ...]:
    return user.role, user.groups, user.password
