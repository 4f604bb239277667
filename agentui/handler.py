"""Django's ASGI handler, answering from a few threads that keep their database connections.

The plain one gives each request a new thread and connection, and changes thread twice for each middleware. It also
has no bound, and PostgreSQL refuses connections past its limit, the workers' among them.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from django.conf import settings
from django.core.handlers.asgi import ASGIHandler
from django.db import connection
from django.http import HttpRequest, HttpResponseBase

_THREADS = 8


def _keep_connection() -> None:
    connection.settings_dict = connection.settings_dict | {"CONN_MAX_AGE": settings.AGENTUI_CONNECTION_SECONDS}


class PooledHandler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        # Apart, so that no page waits behind actions that wait for a lock, and no health check behind either.
        self._probing = ThreadPoolExecutor(1, "probing", _keep_connection)
        self._reading = ThreadPoolExecutor(_THREADS, "reading", _keep_connection)
        self._writing = ThreadPoolExecutor(_THREADS, "writing", _keep_connection)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        loop = asyncio.get_running_loop()
        if request.method in ("GET", "HEAD"):
            threads = self._probing if request.path == "/healthz" else self._reading
            return await loop.run_in_executor(threads, self._answer, request)
        acting = loop.run_in_executor(self._writing, self._answer, request)
        try:
            return await asyncio.shield(acting)
        except asyncio.CancelledError:
            # The client has left, but its action stands. Django closes the request's body as soon as we return.
            await acting
            raise

    def _answer(self, request: HttpRequest) -> HttpResponseBase:
        connection.close_if_unusable_or_obsolete()
        response = self.get_response(request)
        if response.status_code >= 500:
            connection.close()  # whatever broke may have left a cursor open
        return response
