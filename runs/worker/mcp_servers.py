"""A worker's MCP connections, which stay warm between calls, and the listings that it stores for other processes."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from django.utils import timezone

from runs import installation, masking, projects
from runs.engine.mcp.server_tools import Listing, ServedTool, fingerprint_of, seconds_to_reach
from runs.engine.mcp.servers import Server
from runs.engine.toolkit.errors import Outdated, ToolError
from runs.engine.values import Json, JsonObject, storable
from runs.models import Project

if TYPE_CHECKING:
    from runs.engine.mcp.connection import Connection

_FRESH, _FRESH_IF_DOWN = timedelta(minutes=10), timedelta(seconds=30)
_LOOK_SECONDS, _PLANNER_WAIT_SECONDS = 1.0, 15.0
# The process's id, because connections do not survive a fork; the server's key; and the folder that it is started in.
_Key = tuple[int, str, str]
_Connected = tuple["Connection", Listing]
_warm: dict[_Key, "Connection"] = {}
_first_listings: dict[str, asyncio.Task[None]] = {}


@dataclass
class _Queue:
    """The listings of one server. One at a time is asked for, and all who come meanwhile share the next."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    next: asyncio.Task[_Connected | ToolError] | None = None


_queues: defaultdict[_Key, _Queue] = defaultdict(_Queue)


async def _connect(server: Server) -> "Connection":
    launch = await asyncio.to_thread(server.launch)
    await asyncio.to_thread(import_module, "runs.engine.mcp.connection")  # slow, and seldom needed
    from runs.engine.mcp.connection import Connection

    return Connection(launch, server.workspace, masking.mask)


async def _listed(connection: "Connection") -> Listing:
    return Listing(tools=await asyncio.to_thread(storable, await connection.tools(), masking.mask))


def _down(server: Server, error: ToolError) -> Listing:
    last = installation.listings().read(server) or Listing()
    return Listing(tools=last.tools, error=masking.mask(str(error)))


async def _store(server: Server, listing: Listing) -> Listing:
    await asyncio.to_thread(installation.listings().write, server, listing)
    return listing


async def connect(server: Server) -> _Connected:
    """A connection that has just answered, so that a dead one is found before a side effect is sent over it.

    Call it only on the worker's event loop, where any number of tasks may do so at once. Raises ToolError.
    """
    key = (os.getpid(), server.key, str(server.workspace))
    queue = _queues[key]

    async def in_turn() -> _Connected | ToolError:
        async with queue.turn:
            queue.next = None  # for whoever comes from now on, this listing would be too old
            try:
                return await _connect_and_list(server, key)
            except ToolError as error:
                await _store(server, await asyncio.to_thread(_down, server, error))
                return error

    queue.next = queue.next or asyncio.create_task(in_turn())
    try:
        # Shielded, so that a run which is cancelled does not take the listing from the others.
        connected = await asyncio.wait_for(asyncio.shield(queue.next), seconds_to_reach(server))
    except TimeoutError:
        connected = ToolError("It did not answer in time.", retryable=True)
    if isinstance(connected, ToolError):
        raise ToolError(f"The MCP server `{server.name}` is down. {connected}", retryable=connected.retryable)
    return connected


async def _connect_and_list(server: Server, key: _Key) -> _Connected:
    if (connection := _warm.get(key)) and connection.is_open:
        with suppress(ToolError):
            return connection, await _store(server, await _listed(connection))
    connection = _warm[key] = await _connect(server)
    return connection, await _store(server, await _listed(connection))


async def call_tool(tool: ServedTool, args: JsonObject, may_act: Callable[[], bool]) -> Json:
    connection, listing = await connect(tool.server)
    if (entry := listing.entry_of(tool.own_name)) is None or fingerprint_of(entry) != tool.fingerprint:
        raise Outdated(f"`{tool.name}` changed just before it was to be called.")
    # Starting a server can take longer than a lease.
    if not may_act():
        raise Outdated("The worker lost the run before the call was made.")
    return await connection.call(tool.own_name, args)


async def list_once(server: Server) -> Listing:
    """List a server's tools on a connection that is then closed. Nothing is stored."""
    try:
        async with aclosing(await _connect(server)) as connection:
            return await _listed(connection)
    except ToolError as error:
        return _down(server, error)


async def _refresh(server: Server) -> None:
    await _store(server, await list_once(server))


def list_servers() -> None:
    """List the tools of the servers whose list is missing or old. One that hangs does not hold up the others."""

    every = projects.in_use()  # read here, because the event loop may not use the database

    async def until_all_have_answered() -> None:
        asking: dict[str, asyncio.Task[None]] = {}
        while True:
            asking |= {each.key: asyncio.create_task(_refresh(each)) for each in _due(every) if each.key not in asking}
            done, pending = await asyncio.wait(asking.values(), timeout=_LOOK_SECONDS) if asking else ((), ())
            await asyncio.gather(*done)
            if not pending:
                return
            asking = {key: task for key, task in asking.items() if task in pending}

    if _due(every):
        asyncio.run(until_all_have_answered())


def unlisted_servers(project: Project) -> list[Server]:
    """The project's servers that have never been asked for their tools."""
    return [server for server in projects.server_file(project).servers if not installation.listings().read(server)]


async def list_briefly(servers: list[Server]) -> None:
    """List these servers, so that the first plan can use their tools. One that hangs is not waited for long."""

    async def attempt(server: Server) -> None:
        with suppress(TimeoutError):  # `list_servers` waits longer, and reports the fault
            await asyncio.wait_for(_refresh(server), _PLANNER_WAIT_SECONDS)

    for server in servers:
        if server.key not in _first_listings:  # planners that start together share one attempt
            task = _first_listings[server.key] = asyncio.create_task(attempt(server))
            task.add_done_callback(partial(_first_listings.pop, server.key))
    await asyncio.wait([_first_listings[server.key] for server in servers])


def _due(every: list[Project]) -> list[Server]:
    return [server for project in every for server in projects.server_file(project).servers if _is_due(server)]


def _is_due(server: Server) -> bool:
    listings = installation.listings()
    listing, checked_at = listings.read(server), listings.checked_at(server)
    if listing is None or checked_at is None:
        return True
    return timezone.now() - checked_at > (_FRESH_IF_DOWN if listing.error else _FRESH)
