"""A worker's MCP connections, which stay warm between calls, and the listings that it stores for other processes."""

import asyncio
import os
from collections.abc import Callable
from contextlib import aclosing, suppress
from datetime import timedelta
from typing import TYPE_CHECKING

from django.conf import settings
from django.utils import timezone

from runs import installation
from runs.engine.toolkit.errors import Outdated, ToolError
from runs.engine.tools.served import Listing, ServedTool, fingerprint_of
from runs.engine.tools.servers import Server
from runs.engine.values import Json, JsonObject, storable

if TYPE_CHECKING:
    from runs.engine.tools.mcp import Connection

_FRESH, _FRESH_IF_DOWN = timedelta(minutes=10), timedelta(seconds=30)
_warm: dict[tuple[int, str], "Connection"] = {}


def _connect(server: Server) -> "Connection":
    from runs.engine.tools.mcp import Connection  # takes seconds, and most installations never need it

    return Connection(server.launch(), settings.AGENTUI.workspace)


def _store(server: Server, tools: list[JsonObject] | None = None, error: str | None = None) -> Listing:
    listings = installation.listings()
    if tools is None:
        tools = (listings.read(server) or Listing()).tools
    listing = Listing.model_validate(storable({"tools": tools, "error": error}, installation.mask))
    listings.write(server, listing)
    return listing


async def reach(server: Server) -> tuple["Connection", Listing]:
    """A connection that has just answered, so that a dead one is found before a side effect is sent down it.

    Only for the worker's own event loop. Raises ToolError.
    """
    key = (os.getpid(), server.key)
    try:
        if (connection := _warm.get(key)) and connection.is_open:
            with suppress(ToolError):
                return connection, _store(server, await connection.tools())
        if not (connection := _warm.get(key)) or not connection.is_open:
            connection = _warm[key] = _connect(server)
        return connection, _store(server, await connection.tools())
    except ToolError as error:
        _store(server, error=str(error))
        raise ToolError(f"The MCP server `{server.name}` is down. {error}", passing=error.passing) from None


async def call_tool(tool: ServedTool, args: JsonObject, may_act: Callable[[], bool]) -> Json:
    connection, listing = await reach(tool.server)
    if tool.fingerprint not in [fingerprint_of(entry) for entry in listing.tools if entry["name"] == tool.own_name]:
        raise Outdated(f"`{tool.name}` changed just before it was to be called.")
    # Starting a server can take longer than a lease.
    if not may_act():
        raise Outdated("The worker lost the run before the call was made.")
    return await connection.call(tool.own_name, args)


async def list_once(server: Server) -> Listing:
    """On a connection of its own, which is closed again."""
    try:
        async with aclosing(_connect(server)) as connection:
            return _store(server, await connection.tools())
    except ToolError as error:
        return _store(server, error=str(error))


def list_all(servers: list[Server]) -> list[Listing]:
    async def together() -> list[Listing]:
        return await asyncio.gather(*map(list_once, servers))

    return asyncio.run(together()) if servers else []


def list_servers() -> None:
    """Those whose listing is missing or old."""
    list_all([server for server in installation.server_file().servers if _is_due(server)])


def list_new_servers() -> None:
    """So that the first plan after a start is not made without their tools."""
    list_all([server for server in installation.server_file().servers if not installation.listings().read(server)])


def _is_due(server: Server) -> bool:
    listings = installation.listings()
    listing, checked_at = listings.read(server), listings.checked_at(server)
    if listing is None or checked_at is None:
        return True
    return timezone.now() - checked_at > (_FRESH_IF_DOWN if listing.error else _FRESH)
