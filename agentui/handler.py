"""Django's ASGI handler, answering from a few threads that keep their database connections.

The plain one gives each request a new thread and connection, and changes thread twice for each middleware. It also
has no bound, and PostgreSQL refuses connections past its limit, the workers' among them.
"""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any

from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.db import connection
from django.http import HttpRequest, HttpResponseBase

_THREADS, _PROBE = 8, "/healthz"
_AT_WORK, _LONGEST_WAIT = 2, 0.25  # one request computes while another waits for the disk


def _keep_connection() -> None:
    connection.settings_dict = connection.settings_dict | {"CONN_MAX_AGE": settings.AGENTUI_CONNECTION_SECONDS}


class PooledHandler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        # Apart, so that no page waits long behind actions that wait for a lock, and no health check waits at all.
        self._probing = ThreadPoolExecutor(1, "probing", _keep_connection)
        self._reading = ThreadPoolExecutor(_THREADS, "reading", _keep_connection)
        self._writing = ThreadPoolExecutor(_THREADS, "writing", _keep_connection)
        self._turns = threading.Semaphore(_AT_WORK)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        if scope["method"].upper() in ("GET", "HEAD"):
            await super().__call__(scope, receive, send)
            return
        # An action stands though its client leaves, and its answer is never streamed, so nothing listens meanwhile.
        with suppress(RequestAborted), await self.read_body(receive) as body:
            response = await asyncio.get_running_loop().run_in_executor(self._writing, self._act, scope, body)
            await self.send_response(response, send)

    async def get_response_async(self, request: HttpRequest) -> HttpResponseBase:
        threads = self._probing if request.path == _PROBE else self._reading
        return await asyncio.get_running_loop().run_in_executor(threads, self._answer, request)

    def _act(self, scope: Any, body: IO[bytes]) -> HttpResponseBase:
        request, refusal = self.create_request(scope, body)
        response = self._answer(request) if request else refusal
        assert response is not None
        response.close()  # and with it the files that were uploaded
        return response

    def _answer(self, request: HttpRequest) -> HttpResponseBase:
        connection.close_if_unusable_or_obsolete()
        with nullcontext() if request.path == _PROBE else self._turn():
            response = self.get_response(request)
        if response.status_code >= 500:
            connection.close()  # whatever broke may have left a cursor open
        return response

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Threads that compute at once slow each other down. On PostgreSQL they mostly wait, so all may go."""
        has_turn = connection.vendor == "sqlite" and self._turns.acquire(timeout=_LONGEST_WAIT)
        try:
            yield
        finally:
            if has_turn:
                self._turns.release()
