import asyncio
import os

import django
from asgiref.sync import sync_to_async
from channels.routing import ProtocolTypeRouter
from django.core.handlers.asgi import ASGIHandler
from django.db import connection, connections
from django.http import HttpRequest, HttpResponseBase

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "agentui.settings")
django.setup(set_prefix=False)

from runs.live.consumer import sockets  # noqa: E402  (it needs the apps loaded)


class _TakingTurns(ASGIHandler):
    """Each request opens a connection, and PostgreSQL refuses those past its limit, the workers' among them."""

    _turns = asyncio.Semaphore(16)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        async with self._turns:
            response = await super().get_response_async(request)
            if not response.streaming:  # it may hold a cursor
                await sync_to_async(connections.close_all)()
            return response


pages = _TakingTurns() if connection.vendor == "postgresql" else ASGIHandler()
application = ProtocolTypeRouter({"http": pages, "websocket": sockets})
