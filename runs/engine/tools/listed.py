"""Tools known only from a saved MCP `tools/list` reply. Plans that use them can be checked, not run."""

from collections.abc import Mapping

from runs.engine.plans.syntax import parse_json
from runs.engine.policy.schema import Policy, matching
from runs.engine.schemas import schema_fault
from runs.engine.text import NotText, decode
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.tool import Tool, ToolContext, Touch
from runs.engine.values import Json, JsonObject


class ListedTool(Tool):
    strict_paths = False

    def __init__(self, entry: JsonObject, policy: Policy) -> None:
        self.name = entry["name"]
        self.description = str(entry.get("description") or "")
        self.side_effect = not matching(policy.tools.read_only, self.name)
        self._input: JsonObject = entry.get("inputSchema") or entry.get("input_schema") or {}
        self._output: JsonObject = entry.get("outputSchema") or entry.get("output_schema") or {}
        for schema in (self._input, self._output):
            if fault := "is not an object" if not isinstance(schema, dict) else schema_fault(schema):
                raise ValueError(f"a schema of `{self.name}` {fault}")

    @property
    def input_schema(self) -> JsonObject:
        return self._input

    def output_schema(self, args: Mapping[str, Json]) -> JsonObject:
        return self._output

    def _path_arguments(self, policy: Policy) -> list[list[str]]:
        return [names for glob, names in policy.tools.path_args.items() if matching([glob], self.name)]

    def reach_is_known(self, policy: Policy) -> bool:
        return bool(self._path_arguments(policy))

    def touches(self, args: Mapping[str, Json], policy: Policy) -> list[Touch]:
        access = Access.WRITE if self.side_effect else Access.READ
        named = [(name, args[name]) for names in self._path_arguments(policy) for name in names if name in args]
        return [
            Touch(name, path, access)
            for name, value in named
            for path in (value if isinstance(value, list) else [value])
            if isinstance(path, str)
        ]

    async def call(self, args: JsonObject, context: ToolContext) -> Json:
        raise ToolError(f"`{self.name}` is only described here. It runs elsewhere.")


def read_listing(data: bytes, policy: Policy) -> list[Tool]:
    """Takes the whole JSON-RPC reply, its `result`, or the bare list. Raises ValueError."""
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
        if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str) or not name:
            raise ValueError(f"`tools[{index}]` has no name")
        if name in tools:
            raise ValueError(f"`{name}` is listed twice")
        tools[name] = ListedTool(entry, policy)
    return list(tools.values())
