"""The wire for asyncio. A thread connects and sends, and the reply, which may take long, is awaited with none."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from http.client import HTTPConnection, HTTPResponse
from io import BytesIO
from types import SimpleNamespace
from typing import TypeVar, cast

from agentui.client.wire import FAULTS, Reply, Request, Wire, lost, send

_Result = TypeVar("_Result")
_POLL_SECONDS = 0.05


class LoopWire(Wire):
    async def exchange(self, request: Request) -> Reply:
        sending = asyncio.get_running_loop().run_in_executor(None, send, request)
        try:
            connection = await asyncio.shield(sending)
        except asyncio.CancelledError:
            sending.add_done_callback(_hang_up)
            raise
        try:
            async with asyncio.timeout(request.timeout):
                return _reply_in(await _read_to_the_end(connection.sock))
        except FAULTS as error:
            raise lost(error, may_have_arrived=True) from None
        finally:
            connection.close()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def work(self, function: Callable[[], _Result]) -> _Result:
        return await asyncio.to_thread(function)


def _hang_up(sending: asyncio.Future[HTTPConnection]) -> None:
    if not sending.cancelled() and sending.exception() is None:
        sending.result().close()


async def _read_to_the_end(line: socket.socket) -> bytes:
    """The request has asked the server to close the connection after its reply."""
    line.setblocking(False)
    received = bytearray()
    while True:
        try:
            if not (piece := line.recv(65_536)):
                return bytes(received)
            received += piece
        except (BlockingIOError, ssl.SSLWantReadError):
            await _until_readable(line)


async def _until_readable(line: socket.socket) -> None:
    loop, is_readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(line.fileno(), is_readable.set)
    except NotImplementedError:  # on the event loop of Windows
        await asyncio.sleep(_POLL_SECONDS)
        return
    try:
        await is_readable.wait()
    finally:
        loop.remove_reader(line.fileno())


def _reply_in(received: bytes) -> Reply:
    with HTTPResponse(cast(socket.socket, SimpleNamespace(makefile=lambda mode: BytesIO(received)))) as response:
        response.begin()
        return Reply(response.status, response.read())
