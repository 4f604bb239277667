"""The tools that a plan may use, as the planner is told them.

The schemas of a hundred MCP tools take tens of thousands of tokens, in every call. Past that number the planner is
given only their names, and loads the schemas that it wants.
"""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from runs.engine.llm.prompting import shape
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.planners.brief import Brief
from runs.engine.policy.schema import Policy, matching
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.tools.conversation import Lookup
from runs.engine.values import Json, dumps, shorten

MOST_DESCRIBED = 100
_MOST_IN_ONE_LOAD = 20
_LOAD_TOOLS = {
    "name": "load_tools",
    "description": "Get the descriptions and schemas of tools that you know only by name, to use them in the plan. "
    f"Ask for all that you may need at once, up to {_MOST_IN_ONE_LOAD}. It runs none of them.",
    "input_schema": shape(names={"type": "array", "items": {"type": "string"}}),
}
_BY_NAME = (
    "A plan may use these tools too. You are given only their names, and cannot call them now. Before you write a "
    "step with one, get its schema with `load_tools`: never guess its arguments."
)


@dataclass
class ToolList:
    _policy: Policy
    _tools: Mapping[str, Tool]
    _by_name_only: list[str]

    @classmethod
    def of(cls, brief: Brief, scope: Scope) -> "ToolList":
        policy = scope.policy
        tools = {
            name: tool
            for name, tool in sorted(scope.catalog.items())
            if (policy.allows_tool(name) or (brief.may_look and not matching(policy.tools.deny, name)))
            and not scope.outage(name)
        }
        served = [name for name, tool in tools.items() if isinstance(tool, ListedTool)]
        if len(served) <= MOST_DESCRIBED:
            return cls(policy, tools, [])
        # Where the policy allows only a few of many, those few are the ones that a plan is likely to need.
        unlisted = [name for name in served if not policy.allows_tool(name)]
        return cls(policy, tools, served if len(served) - len(unlisted) > MOST_DESCRIBED else unlisted)

    @property
    def lookup(self) -> Lookup | None:
        return Lookup(_LOAD_TOOLS, self._load) if self._by_name_only else None

    def text(self) -> str:
        lines = [self._described(name) for name in self._tools if name not in self._by_name_only]
        if self._by_name_only:
            lines += ["", _BY_NAME]
        for is_listed in (True, False):
            if names := [name for name in self._by_name_only if self._policy.allows_tool(name) is is_listed]:
                lines.append(dumps({"names": names} | ({} if is_listed else {"listed": False})))
        return "\n".join(lines)

    def schemas_of(self, names: Iterable[str]) -> list[str]:
        """A paragraph that describes those of these tools which `text` only names. The list is empty if none is."""
        lines = [self._described(name) for name in sorted({*names} & {*self._by_name_only})]
        return ["The schemas of tools that the plan uses:\n" + "\n".join(lines)] if lines else []

    def _described(self, name: str) -> str:
        tool = self._tools[name]
        return dumps(
            {
                "name": name,
                "description": tool.description,
                "side_effect": tool.side_effect,
                "input_schema": tool.input_schema,
                "output_schema": tool.output_schema({}),
            }
            | ({} if self._policy.allows_tool(name) else {"listed": False})
        )

    def _load(self, args: Json) -> str:
        names = args.get("names") if isinstance(args, dict) else None
        if not (isinstance(names, list) and names and all(isinstance(name, str) for name in names)):
            raise ToolError("`names` must be a list of one or more names of tools.")
        if len(names) > _MOST_IN_ONE_LOAD:
            raise ToolError(f"At most {_MOST_IN_ONE_LOAD} tools are loaded in one call.")
        return "\n".join(self._described(n) if n in self._tools else self._unknown(n) for n in dict.fromkeys(names))

    def _unknown(self, name: str) -> str:
        name = shorten(name, 200)
        similar = difflib.get_close_matches(name, self._tools)
        return dumps({"name": name, "error": "A plan can use no tool of this name.", "similar": similar})
