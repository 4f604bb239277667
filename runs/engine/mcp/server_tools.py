"""The tools of MCP servers, as workers last listed them. The lists are files, so other processes need no SDK."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from runs.engine.mcp.answers import AnswerTooLong
from runs.engine.mcp.listed_tools import ListedTool, name_of
from runs.engine.mcp.servers import Server
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.disk import write_private
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.tool import Need, ToolContext
from runs.engine.toolkit.workspace import Workspace
from runs.engine.values import Json, JsonObject

START_SECONDS = 60  # `npx` and `uvx` download a server when it is first started


def fingerprint_of(entry: JsonObject) -> str:
    schemas = [entry.get("inputSchema"), entry.get("outputSchema")]
    return hashlib.sha256(json.dumps(schemas, sort_keys=True).encode()).hexdigest()


def seconds_to_reach(server: Server) -> float:
    """The longest wait for a server's tool list: it may have to start, or to finish another call first."""
    return START_SECONDS + server.written.seconds + 10


class ServedTool(ListedTool):
    def __init__(self, server: Server, entry: JsonObject, policy: Policy) -> None:
        super().__init__(entry, policy, f"{server.name}.")
        self.server, self.own_name, self.fingerprint = server, entry["name"], fingerprint_of(entry)
        # Connecting and calling each have a limit that ends before this one, and tells whether the call was sent.
        self.timeout = seconds_to_reach(server) + server.written.seconds + 10

    def uses_network(self, args: Mapping[str, Json], policy: Policy) -> bool:
        return bool(self.server.written.url)

    def needs(self, args: Mapping[str, Json]) -> list[Need]:
        return [Need("server", self.server.name)]

    async def call(self, args: JsonObject, context: ToolContext) -> Json:
        named = args.keys() & set(self.path_arguments(context.policy))
        paths = {name: self._as_judged(args[name], context.workspace) for name in named}
        try:
            return await context.call_server(args | paths)
        except AnswerTooLong as error:
            if self.side_effect:
                raise
            raise ToolError(str(error)) from None  # another attempt would only get the same answer

    def _as_judged(self, value: Json, workspace: Workspace) -> Json:
        """The path as the policy resolved it, since a server may read `~` or a relative path differently."""
        if isinstance(value, list):
            return [self._as_judged(each, workspace) for each in value]
        if value is None:
            return None
        path = workspace.resolve(value, self._access)
        if self.server.written.url:
            return f"./{path}" if path.startswith("~") else path
        return str(workspace.rules.root / path)


class Listing(BaseModel, frozen=True):
    """A server's tool list. One that is down keeps its last list, so that plans which use it can be shown."""

    tools: list[Json] = []  # as the server wrote them
    error: str | None = None

    def offered(self, server: Server, policy: Policy) -> tuple[list[ServedTool], list[str]]:
        """Its usable tools, and what is wrong with the others."""
        tools, faults, seen = [], [], set()
        for number, entry in enumerate(self.tools, 1):
            if not (name := name_of(entry)):
                faults.append(f"Tool {number} of its list is left out, because it has no name.")
            elif name in seen:
                faults.append(f"A second tool named `{server.name}.{name}` is left out.")
            elif server.written.offers(name):
                seen.add(name)
                try:
                    tools.append(ServedTool(server, entry, policy))
                except ValueError as error:
                    faults.append(f"A tool is left out, because {error}.")
        return tools, faults

    def entry_of(self, name: str) -> JsonObject | None:
        return next((entry for entry in self.tools if name_of(entry) == name), None)


@lru_cache(maxsize=512)
def _parsed(data: bytes) -> Listing:
    return Listing.model_validate_json(data)


@dataclass(frozen=True)
class Listings:
    folder: Path

    def _file(self, server: Server) -> Path:
        return self.folder / f"{server.key}.json"

    def read(self, server: Server) -> Listing | None:
        try:
            return _parsed(self._file(server).read_bytes())
        except (OSError, ValueError):
            return None

    def checked_at(self, server: Server) -> datetime | None:
        """When the server's tools were last listed, or None if they never were or the list has expired."""
        with suppress(OSError):
            if moment := self._file(server).stat().st_mtime:
                return datetime.fromtimestamp(moment, UTC)
        return None

    def expire(self, server: Server) -> None:
        with suppress(FileNotFoundError):
            os.utime(self._file(server), (0, 0))

    def write(self, server: Server, listing: Listing) -> None:
        self.folder.mkdir(exist_ok=True)
        write_private(self._file(server), listing.model_dump_json().encode())


def outage_of(server: Server, listing: Listing | None) -> str | None:
    if listing is None:
        return f"The MCP server `{server.name}` has not listed its tools yet. A worker is starting it."
    return listing.error and f"The MCP server `{server.name}` is down. {listing.error}"
