"""Tools that are described by an MCP `tools/list` reply. That is enough to check a plan, but not to run it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from runs.engine.dialects import modernised
from runs.engine.plans.syntax import parse_json
from runs.engine.policy.schema import Policy, matching
from runs.engine.schemas import schema_fault
from runs.engine.text import NotText, decode
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.tool import PathUse, Tool, ToolContext
from runs.engine.values import Json, JsonObject

# MCP's key for the schema, and the keys that model APIs use. A schema under a missed key would allow any arguments.
_INPUT_KEYS = ("inputSchema", "input_schema", "parameters")


class ListedTool(Tool):
    strict_paths = False

    def __init__(self, entry: JsonObject, policy: Policy, prefix: str = "") -> None:
        self.name = prefix + entry["name"]
        self.description = str(entry.get("description") or "")
        self.side_effect = not matching(policy.tools.read_only, self.name)
        hints = entry.get("annotations")
        self.claims_read_only = isinstance(hints, dict) and hints.get("readOnlyHint") is True
        self._input: JsonObject = {"type": "object"}
        try:
            self._input |= _usable(next(filter(None, map(entry.get, _INPUT_KEYS)), {}))
        except ValueError as fault:
            raise ValueError(f"the input schema of `{self.name}` {fault}") from None
        try:
            self._output = _usable(entry.get("outputSchema") or entry.get("output_schema") or {})
        except ValueError:
            self._output = {}  # it only serves to check references early, and the tool works without that

    @property
    def input_schema(self) -> JsonObject:
        return self._input

    def output_schema(self, args: Mapping[str, Json]) -> JsonObject:
        return self._output

    def defaults(self, description: str) -> JsonObject:
        # Servers declare null as the default of an argument that may not be null.
        return {name: value for name, value in super().defaults(description).items() if value is not None}

    def _path_lists(self, policy: Policy) -> list[list[str]]:
        return [names for glob, names in policy.tools.path_args.items() if matching([glob], self.name)]

    def path_arguments(self, policy: Policy) -> list[str]:
        return list(dict.fromkeys(name for names in self._path_lists(policy) for name in names))

    def declares_its_paths(self, policy: Policy) -> bool:
        """Whether the policy names this tool's path arguments, or says with an empty list that it has none.

        A list that holds only other tools' arguments, or misspelt ones, does not count.
        """
        takes = self._input.get("properties")
        return any(not names or not takes or takes.keys() & set(names) for names in self._path_lists(policy))

    def faults(self, args: Mapping[str, Json], policy: Policy) -> Iterator[tuple[str, str]]:
        for name in self.path_arguments(policy):
            if not all(isinstance(path, str) for path in _each(args.get(name))):
                yield name, f"`{name}` must be a path or a list of paths, since tools.path_args names it."

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[PathUse]:
        named = [(name, path) for name in self.path_arguments(policy) for path in _each(args.get(name))]
        return [PathUse(name, path, self._access) for name, path in named if isinstance(path, str)]

    @property
    def _access(self) -> Access:
        return Access.WRITE if self.side_effect else Access.READ

    async def call(self, args: JsonObject, context: ToolContext) -> Json:
        raise ToolError(f"`{self.name}` is only described here. It runs elsewhere.")


def _usable(schema: Json) -> JsonObject:
    """The schema in a draft that can be checked. Raises ValueError with the rest of a sentence about it."""
    if not isinstance(schema, dict):
        raise ValueError("is not an object")
    try:
        modern = modernised(schema)
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    if fault := schema_fault(modern, any_dialect=True):
        raise ValueError(fault)
    return modern


def name_of(entry: Json) -> str | None:
    """The name of the tool that an entry of a listing describes. None if the entry is too malformed to have one."""
    name = entry.get("name") if isinstance(entry, dict) else None
    return name if isinstance(name, str) and name else None


def _each(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [] if value is None else [value]


def external_file(policy: Policy, policy_path: Path) -> Path | None:
    name = policy.tools.external
    return policy_path.parent / os.path.expanduser(name) if name else None  # noqa: PTH111  (Path's own can raise)


def read_external(file: Path | None, policy: Policy) -> tuple[list[Tool], str | None]:
    """The tools of plans that run elsewhere, or why there are none."""
    try:
        return read_listing(file.read_bytes(), policy) if file else [], None
    except (OSError, ValueError) as error:
        fault = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
        return [], f"The file {file}, which tools.external names, cannot be used: {fault}."


def read_listing(data: bytes, policy: Policy) -> list[Tool]:
    """The tools in a whole JSON-RPC reply, in its `result`, or in a bare list. Raises ValueError."""
    try:
        listing = parse_json(decode(data).text)
    except NotText as error:
        raise ValueError(f"it {error}") from None
    for wrapper in ("result", "tools"):
        listing = listing.get(wrapper, listing) if isinstance(listing, dict) else listing
    if not isinstance(listing, list):
        raise ValueError('expected a `tools/list` reply: {"tools": [...]}')
    tools: dict[str, Tool] = {}
    for index, entry in enumerate(listing):
        if not (name := name_of(entry)):
            raise ValueError(f"`tools[{index}]` has no name")
        if name in tools:
            raise ValueError(f"`{name}` is listed twice")
        tools[name] = ListedTool(entry, policy)
    return list(tools.values())
