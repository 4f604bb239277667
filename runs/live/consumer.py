"""The socket of a live page. It only sends: every action is an ordinary request, with its CSRF check."""

import asyncio
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from channels.auth import get_user
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from channels.routing import URLRouter
from channels.sessions import SessionMiddlewareStack
from django.conf import settings
from django.http.request import split_domain_port, validate_host
from django.urls import re_path

from runs.errors import NotFound
from runs.live.hub import hub
from runs.live.pages import Page, audiences, feeds
from runs.live.viewer import Viewer

ACCESS_CHANGED = 4403


class PageConsumer(AsyncWebsocketConsumer):
    _viewer: Viewer | None = None
    _sending: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        # The user is loaded once, here. The middleware's lazy user is slow to read, and is read after each commit.
        self._viewer = await database_sync_to_async(_admit)(self.scope, await get_user(self.scope))
        if self._viewer is None:
            await self.close()
            return
        await self.accept()
        self._sending = asyncio.create_task(self._send_all(self._viewer))
        hub.join(self._viewer)

    async def _send_all(self, viewer: Viewer) -> None:
        while (text := await viewer.next_message()) is not None:
            await self.send(text)
        await self.close(ACCESS_CHANGED)

    async def disconnect(self, code: int) -> None:
        if self._viewer and self._sending:
            hub.leave(self._viewer)
            self._sending.cancel()
            await asyncio.gather(self._sending, return_exceptions=True)


def _admit(scope: Any, user: Any) -> Viewer | None:
    route = scope["url_route"]["kwargs"]
    if not route or not user.is_authenticated or not _is_same_origin(dict(scope["headers"])):
        return None
    page = Page.of(route["name"], int(route["run"]), dict(parse_qsl(scope["query_string"].decode("latin-1"))))
    try:
        feeds(page, user)
    except NotFound:
        return None
    return Viewer(page, user, scope["session"].session_key, audiences([user])[user].roles)


def _is_same_origin(headers: dict[bytes, bytes]) -> bool:
    """Whether the socket comes from our own pages. Channels' check ignores the port, so it is not enough."""
    host, origin = (headers.get(name, b"").decode("latin-1").lower() for name in (b"host", b"origin"))
    if origin in settings.CSRF_TRUSTED_ORIGINS:  # a proxy may have put its own name in the Host header
        return True
    try:
        return urlsplit(origin).netloc == host and validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
    except ValueError:
        return False


_consumer: Any = PageConsumer.as_asgi()
_routes: Any = [re_path(r"^live/(?P<name>[a-z]+)/(?P<run>[0-9]{1,18})$", _consumer), re_path("", _consumer)]
sockets = SessionMiddlewareStack(URLRouter(_routes))
