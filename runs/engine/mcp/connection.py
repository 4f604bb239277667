"""Connections to MCP servers, through the SDK. Slow to import, so only workers load it."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client import MCPMessage, SendNext

from runs.engine.mcp.answers import MOST_ANSWER_BYTES, TOO_LONG, AnswerTooLong, output_of
from runs.engine.mcp.launch import Launch
from runs.engine.mcp.listed_tools import name_of
from runs.engine.mcp.server_process import LastWords
from runs.engine.mcp.server_tools import START_SECONDS
from runs.engine.mcp.transports import Exchange, local_transport, remote_transport, watching
from runs.engine.toolkit.errors import ToolError, Unanswered
from runs.engine.toolkit.http import status_line
from runs.engine.values import Json, JsonObject, as_text, shorten

_IDLE_SECONDS = 300
_MOST_PAGES = 100
_ADVICE = dict.fromkeys((401, 403), "Check its `headers`.") | dict.fromkeys((404, 405), "Check its `url`.")
# With these codes the server refused the call before starting. Any other error may come halfway through the work.
_NOT_BEGUN = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)
# The entries of the listing that this task is asking for, as the server wrote them.
_ENTRIES: ContextVar[list[Json]] = ContextVar("entries")

# The SDK logs every line from a server that it cannot read, and such a line can hold a secret.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


class Connection:
    """A connection to one MCP server.

    One task holds it open, because the SDK's context must be left by the task that entered it. Any number of other
    tasks on the same event loop may use it at once.
    """

    def __init__(self, launch: Launch, workspace: Path, mask: Callable[[str], str]) -> None:
        self._launch, self._workspace, self._mask = launch, workspace, mask
        self._client: Client | None = None
        self._fault = "The connection was closed."
        self._start_ended, self._closing = asyncio.Event(), asyncio.Event()
        self._users, self._was_used, self._is_broken = 0, True, False
        self._last_words = LastWords()
        self._holder = asyncio.create_task(self._hold())

    @property
    def is_open(self) -> bool:
        return not (self._is_broken or self._closing.is_set() or self._holder.done())

    async def aclose(self) -> None:
        self._closing.set()
        if not self._start_ended.is_set():
            self._holder.cancel()
        await asyncio.wait([self._holder])

    async def _hold(self) -> None:
        with watching() as exchange:
            try:
                async with asyncio.timeout(START_SECONDS) as starting, self._new_client() as self._client:
                    starting.reschedule(None)
                    self._start_ended.set()
                    await self._until_idle()
            except Exception as error:
                said = " ".join(line.strip() for line in self._mask(self._last_words.text).splitlines()[-3:]).strip()
                self._fault = self._reason(error, exchange) + (said and f" Its last words: {said}")
            finally:
                self._client = None
                self._start_ended.set()

    def _new_client(self) -> Client:
        launch = self._launch
        transport = (
            local_transport(launch, self._workspace, self._last_words) if launch.command else remote_transport(launch)
        )
        # An output that breaks its schema is still the outcome of a call that was made.
        return Client(transport, cache=None, validate_tool_results=False, middleware=[_keep_entries])

    async def _until_idle(self) -> None:
        while (self._users or self._was_used) and not self._closing.is_set():
            self._was_used = False
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _IDLE_SECONDS)
        self._closing.set()

    @contextmanager
    def _in_use(self) -> Iterator[Client]:
        if self._client is None or self._closing.is_set():
            raise ToolError(self._fault, retryable=True)
        self._users, self._was_used = self._users + 1, True
        try:
            yield self._client
        finally:
            self._users -= 1
            # It is closed only when nobody uses it, because closing would interrupt another step's side effect.
            if self._is_broken and not self._users:
                self._closing.set()

    async def tools(self) -> list[Json]:
        """The entries that `tools/list` gives now, including malformed ones.

        Raises ToolError, after which the connection cannot be used.
        """
        await self._start_ended.wait()
        with self._in_use() as client, watching() as exchange:
            try:
                # A server that does one thing at a time answers only once its other calls have ended.
                return await asyncio.wait_for(_all_pages(client), self._launch.seconds + 10)
            except Exception as error:
                self._is_broken = True
                raise ToolError(self._reason(error, exchange), retryable=True) from None

    async def call(self, tool: str, args: JsonObject) -> Json:
        with self._in_use() as client, watching() as exchange:
            try:
                # The session's own method, because the client's sends a call again after some errors.
                result = await client.session.call_tool(tool, args, read_timeout_seconds=self._launch.seconds)
            except Exception as error:
                if _is_too_long(error, exchange):
                    raise AnswerTooLong from None
                if isinstance(error, MCPError) and error.code in _NOT_BEGUN:
                    raise ToolError(f"The server refused the call: {self._quote(error.message)}") from None
                raise Unanswered(f"The server gave no usable answer. {self._reason(error, exchange)}") from None
        output = output_of([_text(block) for block in result.content], result.structured_content)
        if result.is_error:
            said = self._quote(as_text(output)) if output else "it gave no reason."
            raise ToolError(f"The server answered with an error: {said}")
        return output

    def _quote(self, said: str) -> str:
        """The server's words, fit for a message. They are masked before the cut, since half a secret is missed."""
        url = self._launch.url
        return shorten(self._mask(said.replace(url, "its address") if url else said), 1_000)

    def _reason(self, error: BaseException, exchange: Exchange) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error.__cause__, httpx2.HTTPError):
            error = error.__cause__
        launch, code = self._launch, error.code if isinstance(error, MCPError) else None
        if _is_too_long(error, exchange):
            return TOO_LONG
        if isinstance(error, TimeoutError | httpx2.TimeoutException) or code == types.REQUEST_TIMEOUT:
            return "It did not answer in time."
        if code == types.CONNECTION_CLOSED:
            return "It closed the connection."
        if isinstance(error, OSError) and launch.command:
            return f"It cannot be started: {error.strerror}: `{error.filename or launch.command}`."
        if isinstance(error, httpx2.HTTPError):  # its own message can quote the URL, which can hold a key
            return f"The connection to {httpx2.URL(launch.url).netloc.decode()} failed ({type(error).__name__})."
        if exchange.status >= 400:
            return f"It answered {status_line(exchange.status)}. {_ADVICE.get(exchange.status, '')}".strip()
        return f"It failed: {self._quote(str(error) or type(error).__name__).rstrip('.')}."


def _is_too_long(error: BaseException, exchange: Exchange) -> bool:
    return exchange.is_too_long or (isinstance(error, MCPError) and error.message == TOO_LONG)


async def _all_pages(client: Client) -> list[Json]:
    entries: list[Json] = []
    cursor, size = None, 0
    for _ in range(_MOST_PAGES):
        listed: list[Json] = []
        _ENTRIES.set(listed)
        page = await client.list_tools(cursor=cursor)
        # The protocol has the SDK drop a tool that asks for HTTP headers which cannot be sent.
        kept = {tool.name for tool in page.tools}
        entries += [entry for entry in listed if (name := name_of(entry)) is None or name in kept]
        if not (cursor := page.next_cursor):
            return entries
        if (size := size + len(as_text(listed))) > MOST_ANSWER_BYTES:
            raise MCPError(types.INTERNAL_ERROR, TOO_LONG)
    raise ToolError(f"its list of tools does not end after {_MOST_PAGES} pages")


async def _keep_entries(message: MCPMessage[Any], send: SendNext) -> JsonObject:
    """Keep the entries of a tool list, and give the SDK simplified ones: it refuses a list with one bad tool."""
    result = await send(message)
    if message.method != "tools/list" or not isinstance(entries := result.get("tools"), list):
        return result
    _ENTRIES.get([]).extend(entries)
    return result | {"tools": [_for_the_sdk(entry) for entry in entries if name_of(entry)]}


def _for_the_sdk(entry: JsonObject) -> JsonObject:
    """The entry reduced to its name and arguments, from which the SDK learns which go into HTTP headers."""
    schema = entry.get("inputSchema")
    fields = schema.get("properties") if isinstance(schema, dict) else None
    sound = (
        {name: field for name, field in fields.items() if isinstance(field, dict)} if isinstance(fields, dict) else {}
    )
    return {"name": entry["name"], "inputSchema": {"type": "object", "properties": sound}}


def _text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return str(block.uri) if isinstance(block, types.ResourceLink) else f"[{block.type} content, which is not kept]"
