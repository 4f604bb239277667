"""Keeps an agent's request open until its call is decided, with no thread and no database connection of its own.

A Django request has a thread for as long as it lasts. So the view answers at once, and says in a header what to wait
for. The middleware holds that answer back, waits, and has the view answer again.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from django.db import Error, connection

from runs.live.hub import database_version
from runs.models import OutsideCall
from runs.models.outside import PENDING

logger = logging.getLogger("agentui")

Message: TypeAlias = dict[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]
_Call: TypeAlias = tuple[int, str]  # its run and its key

WAIT_HEADER = "agentui-wait"  # "SECONDS RUN KEY"
LONGEST_WAIT = 300
_POLL, _PAUSE_AFTER_FAULT = 0.03, 1.0


class WaitingCalls:
    """ASGI middleware around Django's handler."""

    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application = application
        self._waiting: dict[asyncio.Future[None], _Call] = {}
        # One thread, because SQLite's data version means something only on the same connection.
        self._polling = ThreadPoolExecutor(1, "waiting-calls")
        self._watching: asyncio.Task[None] | None = None
        self._seen: Hashable = None  # the database's version when all the waiting calls were last read

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        wanted: list[str] = []

        async def send_unless_it_waits(message: Message) -> None:
            wanted.extend(dict(message.get("headers", ())).get(WAIT_HEADER.encode(), b"").decode().split())
            if not wanted:
                await send(message)

        await self._application(scope, receive, send_unless_it_waits)
        if wanted and await self._wait(float(wanted[0]), (int(wanted[1]), wanted[2]), receive):
            await self._application(scope | {"query_string": b""}, _with_empty_body(receive), send)

    async def _wait(self, seconds: float, call: _Call, receive: Receive) -> bool:
        """Whether the client is still there afterwards."""
        decided: asyncio.Future[Any] = asyncio.Future()
        has_left: asyncio.Future[Any] = asyncio.ensure_future(receive())
        self._waiting[decided], self._seen = call, None
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        try:
            await asyncio.wait([decided, has_left], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            return not has_left.done()
        finally:
            has_left.cancel()
            del self._waiting[decided]

    async def _watch(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            waiting, seen, self._seen = dict(self._waiting), self._seen, "being read"
            version, decided = await loop.run_in_executor(self._polling, _decided, set(waiting.values()), seen)
            if self._seen is not None:  # otherwise a call has joined meanwhile, and has not been read
                self._seen = version
            for future in (future for future, call in waiting.items() if call in decided and not future.done()):
                future.set_result(None)
            await asyncio.sleep(_PAUSE_AFTER_FAULT if version is None else _POLL)


def _decided(calls: set[_Call], seen: Hashable) -> tuple[Hashable, set[_Call]]:
    """The database's version, and those of the calls that are no longer pending."""
    try:
        if (version := database_version()) == seen:
            return version, set()
        pending = OutsideCall.objects.filter(run__in={run for run, _ in calls}, state__in=PENDING)
        return version, calls.difference(pending.values_list("run", "key"))
    except Error as error:
        logger.warning("Waiting calls cannot use the database (%s); trying again.", str(error).strip())
        connection.close()
        return None, set()


def _with_empty_body(receive: Receive) -> Receive:
    """The request's body has been read, and Django reads one before it answers."""
    first = [{"type": "http.request", "body": b""}]

    async def again() -> Message:
        return first.pop() if first else await receive()

    return again
