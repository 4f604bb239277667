"""Limits on the size of a request, and on how many are worked on at once.

Django stores a request's whole body before any view can refuse it, and gives each request a thread and a database
connection of its own. PostgreSQL refuses connections past its limit, the workers' among them.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any, TypeAlias

Message: TypeAlias = dict[str, Any]
Receive: TypeAlias = Callable[[], Awaitable[Message]]
Send: TypeAlias = Callable[[Message], Awaitable[None]]

_REQUESTS_AT_ONCE = 8


class RequestLimits:
    """ASGI middleware around Django's handler."""

    def __init__(self, application: Callable[..., Awaitable[None]], max_body_bytes: int) -> None:
        self._application, self._max_body_bytes = application, max_body_bytes
        # Three separate limits, so that no page waits behind actions that wait for a lock, and no health check waits
        # behind either.
        self._health_checks = asyncio.Semaphore(1)
        self._pages = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self._actions = asyncio.Semaphore(_REQUESTS_AT_ONCE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if int(dict(scope["headers"]).get(b"content-length", 0)) > self._max_body_bytes:
            await self._refuse(scope, send)
            return
        is_action = scope["method"].upper() not in ("GET", "HEAD")
        places = self._health_checks if scope["path"] == "/healthz" else self._actions if is_action else self._pages
        place, size, has_body = AsyncExitStack(), 0, False

        async def limited_receive() -> Message:
            nonlocal size, has_body
            if has_body and is_action:
                await asyncio.Future()  # an action that has arrived is carried out, even if its client leaves
            message = await receive()
            size += len(message.get("body", b""))
            if size > self._max_body_bytes:
                await self._refuse(scope, send)
                return {"type": "http.disconnect"}
            if message["type"] == "http.request" and not message.get("more_body"):
                has_body = True
                await place.enter_async_context(places)  # only now, so that a slow sender holds no place
            return message

        async def limited_send(message: Message) -> None:
            await place.aclose()  # the answer is ready, and a slow download must hold no place either
            await send(message)

        async with place:
            await self._application(scope, limited_receive, limited_send)

    async def _refuse(self, scope: Message, send: Send) -> None:
        text = f"The request is larger than {self._max_body_bytes // 1_000_000} MB, so nothing was done. Send less."
        media_type = b"text/plain"
        if scope["path"].startswith("/api/"):
            text, media_type = json.dumps({"code": "too_large", "message": text}), b"application/json"
        headers = [(b"content-type", media_type), (b"content-length", str(len(text)).encode())]
        await send({"type": "http.response.start", "status": 413, "headers": headers})
        await send({"type": "http.response.body", "body": text.encode()})
