"""Connections to MCP servers, through the SDK. Slow to import, so only workers load it."""

import asyncio
import logging
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from runs.engine.toolkit.errors import ToolError, Unanswered
from runs.engine.toolkit.http import status_line
from runs.engine.tools.served import START_SECONDS
from runs.engine.tools.servers import Launch
from runs.engine.values import MAX_OUTPUT_BYTES, Json, JsonObject, shorten

_IDLE_SECONDS = 300
_MOST_PAGES = 100
_LAST_WORDS = 2_000
# The SDK's own limit would lose an answer that only needs cutting.
_LONGEST_EVENT = 64 * MAX_OUTPUT_BYTES
_ADVICE = dict.fromkeys((401, 403), "Check its `headers`.") | dict.fromkeys((404, 405), "Check its `url`.")
# The server turned these away unread. Any other error may have come halfway through the work.
_NOT_BEGUN = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND)

# The SDK logs, with a traceback, each line of a server's that it cannot read, and that can hold a secret.
logging.getLogger("mcp").setLevel(logging.CRITICAL)


class Connection:
    """One task holds it open, because the SDK must be left by the task that entered it."""

    def __init__(self, launch: Launch, workspace: Path, mask: Callable[[str], str]) -> None:
        self._launch, self._workspace, self._mask = launch, workspace, mask
        self._client: Client | None = None
        self._fault = "The connection was closed."
        self._settled, self._closing = asyncio.Event(), asyncio.Event()
        self._users, self._was_used, self._is_spent = 0, True, False
        self._status = 200  # of a remote server's last answer
        self._holder = asyncio.create_task(self._hold())

    @property
    def is_open(self) -> bool:
        return not (self._is_spent or self._closing.is_set() or self._holder.done())

    async def aclose(self) -> None:
        self._closing.set()
        if not self._settled.is_set():
            self._holder.cancel()
        await asyncio.wait([self._holder])

    async def _hold(self) -> None:
        # A server's chatter can hold its secrets, so it stays out of the log, and is quoted only if it will not start.
        with tempfile.TemporaryFile("a+", errors="replace") as chatter:
            try:
                async with asyncio.timeout(START_SECONDS) as starting, self._connected(chatter) as self._client:
                    starting.reschedule(None)
                    self._settled.set()
                    await self._until_idle(chatter)
            except Exception as error:
                self._fault = f"{self._reason(error)} {self._last_words(chatter)}".strip()
            finally:
                self._client = None
                self._settled.set()

    @asynccontextmanager
    async def _connected(self, chatter: TextIO) -> AsyncIterator[Client]:
        launch = self._launch
        if launch.command:
            async with _client(stdio_client(_process(launch, self._workspace), chatter)) as client:
                yield client
            return
        timeout = httpx2.Timeout(30, read=launch.seconds + 30)
        async with (
            httpx2.AsyncClient(headers=launch.headers, timeout=timeout, event_hooks={"response": [self._note]}) as http,
            _client(streamable_http_client(launch.url, http_client=http, max_sse_event_size=_LONGEST_EVENT)) as client,
        ):
            yield client

    async def _note(self, response: httpx2.Response) -> None:
        """The SDK's errors leave the status out."""
        if response.request.method == "POST":
            self._status = response.status_code

    async def _until_idle(self, chatter: TextIO) -> None:
        while (self._users or self._was_used) and not self._closing.is_set():
            self._was_used = False
            chatter.truncate(0)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _IDLE_SECONDS)
        self._closing.set()

    @contextmanager
    def _in_use(self) -> Iterator[Client]:
        if self._client is None or self._closing.is_set():
            raise ToolError(self._fault, passing=True)
        self._users, self._was_used = self._users + 1, True
        try:
            yield self._client
        finally:
            self._users -= 1
            # Not before: closing would break off another step's side effect.
            if self._is_spent and not self._users:
                self._closing.set()

    async def tools(self) -> list[JsonObject]:
        """As `tools/list` gives them now. Raises ToolError, and then the connection is of no more use."""
        await self._settled.wait()
        tools: list[types.Tool] = []
        with self._in_use() as client:
            try:
                cursor = None
                for _ in range(_MOST_PAGES):
                    # A server that does one thing at a time answers only once its other calls have ended.
                    page = await asyncio.wait_for(client.list_tools(cursor=cursor), self._launch.seconds + 10)
                    tools += page.tools
                    if not (cursor := page.next_cursor):
                        break
            except Exception as error:
                self._is_spent = True
                raise ToolError(self._reason(error), passing=True) from None
        return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]

    async def call(self, tool: str, args: JsonObject) -> Json:
        with self._in_use() as client:
            try:
                # The session's own method, because the client's sends a call again after some errors.
                result = await client.session.call_tool(tool, args, read_timeout_seconds=self._launch.seconds)
            except Exception as error:
                if isinstance(error, MCPError) and error.code in _NOT_BEGUN:
                    raise ToolError(f"The server refused the call: {self._quote(error.message)}") from None
                raise Unanswered(f"The server gave no usable answer. {self._reason(error)}") from None
        text = "\n".join(map(_text, result.content))
        if result.is_error:
            raise ToolError(f"The server answered with an error: {self._quote(text) or 'it gave no reason.'}")
        return text if result.structured_content is None else result.structured_content

    def _quote(self, said: str) -> str:
        """Masked first: a secret that is cut in two would no longer be recognised."""
        url = self._launch.url
        return shorten(self._mask(said.replace(url, "its address") if url else said), 1_000)

    def _reason(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        launch, code = self._launch, error.code if isinstance(error, MCPError) else None
        if isinstance(error, TimeoutError | httpx2.TimeoutException) or code == types.REQUEST_TIMEOUT:
            return "It did not answer in time."
        if code == types.CONNECTION_CLOSED:
            return "It closed the connection."
        if isinstance(error, OSError) and launch.command:
            return f"It cannot be started: {error.strerror}: `{error.filename or launch.command}`."
        if isinstance(error, httpx2.HTTPError):  # its own message can quote the URL, which can hold a key
            return f"The connection to {httpx2.URL(launch.url).netloc.decode()} failed ({type(error).__name__})."
        if self._status >= 400:
            return f"It answered {status_line(self._status)}. {_ADVICE.get(self._status, '')}".strip()
        return f"It failed: {self._quote(str(error) or type(error).__name__).rstrip('.')}."

    def _last_words(self, chatter: TextIO) -> str:
        size = os.fstat(chatter.fileno()).st_size
        end = os.pread(chatter.fileno(), _LAST_WORDS, max(size - _LAST_WORDS, 0)).decode(errors="replace")
        # Whole lines only, so that no secret is cut in two.
        said = " ".join(line.strip() for line in self._mask(end).splitlines()[size > _LAST_WORDS :][-3:]).strip()
        return said and f"Its last words: {said}"


def _process(launch: Launch, workspace: Path) -> StdioServerParameters:
    command, folder = map(os.path.expanduser, (launch.command, launch.cwd))
    return StdioServerParameters(command=command, args=launch.args, env=launch.env, cwd=workspace / folder)


def _client(transport: Any) -> Client:
    # An output that breaks its schema is still the outcome of a call that was made.
    return Client(transport, cache=None, validate_tool_results=False)


def _text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return str(block.uri) if isinstance(block, types.ResourceLink) else f"[{block.type} content, which is not kept]"
