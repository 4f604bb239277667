"""How the SDK's messages reach a local or a remote MCP server, with a limit on the length of an answer."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream, ObjectSendStream, Process
from mcp import types
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from runs.engine.mcp.answers import MOST_ANSWER_BYTES, TOO_LONG
from runs.engine.mcp.launch import Launch
from runs.engine.mcp.server_process import LastWords, Overlong, lines_of, running

# Servers write the id of an answer either before its result or after it.
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"'
_ID_FIRST = re.compile(rb'\s*\{\s*(?:%b\s*,\s*)?"id"\s*:\s*(\d{1,18})\s*,(?!.{0,20}"method")' % _VERSION)
_ID_LAST = re.compile(rb'"id"\s*:\s*(\d{1,18})\s*(?:,\s*%b\s*)?\}\s*\Z' % _VERSION)
_STREAM_ENDS = (anyio.ClosedResourceError, anyio.BrokenResourceError, OSError)


@dataclass
class Exchange:
    """What the SDK's errors leave out about a remote server's answer."""

    status: int = 200
    is_too_long: bool = False


_EXCHANGE: ContextVar[Exchange] = ContextVar("exchange")


@contextmanager
def watching() -> Iterator[Exchange]:
    """Record what happens to this task's own requests, though other tasks share the connection."""
    outer = _EXCHANGE.set(exchange := Exchange())
    try:
        yield exchange
    finally:
        _EXCHANGE.reset(outer)


@asynccontextmanager
async def local_transport(launch: Launch, workspace: Path, last_words: LastWords) -> AsyncIterator[Any]:
    command, folder = map(os.path.expanduser, (launch.command, launch.cwd))
    env = {name: value for name, value in (get_default_environment() | launch.env).items() if value is not None}
    async with running([command, *launch.args], env, workspace / folder, last_words) as process:
        to_session, from_server = anyio.create_memory_object_stream[SessionMessage]()
        to_server, from_session = anyio.create_memory_object_stream[SessionMessage]()
        with to_session, from_server, to_server, from_session:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(_read, process, to_session)
                tasks.start_soon(_write, process, from_session, to_session)
                yield from_server, to_server
                tasks.cancel_scope.cancel()


async def _read(process: Process, to_session: ObjectSendStream[SessionMessage]) -> None:
    async with to_session:
        with suppress(*_STREAM_ENDS):
            async for line in lines_of(process, MOST_ANSWER_BYTES):
                if message := _message(line):
                    await to_session.send(SessionMessage(message))


async def _write(
    process: Process, outgoing: ObjectReceiveStream[SessionMessage], to_session: ObjectSendStream[SessionMessage]
) -> None:
    assert process.stdin is not None
    # Closing `to_session` fails the calls that wait for an answer, once the server can no longer be written to.
    async with outgoing, to_session:
        with suppress(*_STREAM_ENDS):
            async for each in outgoing:
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                await process.stdin.send(f"{line}\n".encode())


def _message(line: bytes | Overlong) -> types.JSONRPCMessage | None:
    """The message in a line, or None if the line is something else that the server printed."""
    if isinstance(line, Overlong):
        return _failure(line.start, line.end, TOO_LONG)
    if not line.lstrip().startswith(b"{"):
        return None
    try:
        return types.jsonrpc_message_adapter.validate_json(line.decode(errors="replace"), by_name=False)
    except ValueError:
        is_message = b'"jsonrpc"' in line  # and not a line of a log that is kept as JSON
        return _failure(line, line[-100:], "its answer is not valid JSON-RPC") if is_message else None


def _failure(start: bytes, end: bytes, reason: str) -> types.JSONRPCError | None:
    """An error in place of an answer that cannot be read, so that its call ends at once and no other is disturbed."""
    if not (found := _ID_FIRST.match(start) or _ID_LAST.search(end)):
        return None
    error = types.ErrorData(code=types.PARSE_ERROR, message=reason)
    return types.JSONRPCError(jsonrpc="2.0", id=int(found[1]), error=error)


@asynccontextmanager
async def remote_transport(launch: Launch) -> AsyncIterator[Any]:
    http = await asyncio.to_thread(  # loading the certificates is slow
        httpx2.AsyncClient,
        headers=launch.headers,
        timeout=httpx2.Timeout(30, read=launch.seconds + 30),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),  # each call under way has its own
        event_hooks={"response": [_watch]},
    )
    # It stays open after a network error, which would otherwise break off every other call under way.
    transport = streamable_http_client(
        launch.url, http_client=http, max_sse_event_size=MOST_ANSWER_BYTES, keep_open_on_network_error=True
    )
    async with http, transport as streams:
        yield streams


async def _watch(response: httpx2.Response) -> None:
    if response.request.method == "POST":
        exchange = _EXCHANGE.get(Exchange())
        exchange.status = response.status_code
        whole = httpx2.Response(
            response.status_code, headers=response.headers.copy(), stream=response.stream, request=response.request
        )
        # The limit is on the answer as it is after decompression, which `whole` now does.
        response.headers.pop("content-encoding", None)
        response.stream = _Limited(whole, exchange)


class _Limited(httpx2.AsyncByteStream):
    def __init__(self, whole: httpx2.Response, exchange: Exchange) -> None:
        self._whole, self._exchange = whole, exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._whole.aiter_bytes():
            if (size := size + len(chunk)) > MOST_ANSWER_BYTES:
                self._exchange.is_too_long = True
                raise httpx2.SSEError(TOO_LONG)  # after any other error the SDK would ask for the rest of a stream
            yield chunk

    async def aclose(self) -> None:
        await self._whole.aclose()
