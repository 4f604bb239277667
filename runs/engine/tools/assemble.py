"""Builds a Scope from a policy and all the tools. The server and the commands both use this, so that they agree."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path

from runs.engine.mcp.listed_tools import name_of, read_external
from runs.engine.mcp.server_tools import Listing, outage_of
from runs.engine.mcp.servers import Server
from runs.engine.policy.file import PolicyFile
from runs.engine.policy.schema import Policy, matching
from runs.engine.toolkit.agent_paths import AgentPathRules
from runs.engine.toolkit.empty_workspace import EmptyWorkspace
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.tools import BUILT_IN
from runs.engine.tools.accepted import AcceptedTool
from runs.engine.tools.claude_code import ClaudeCodeTool, claude_code_tools
from runs.engine.values import JsonObject

ServerListings = Sequence[tuple[Server, Listing | None]]


def assemble_scope(
    policy_file: PolicyFile,
    root: Path,
    listings: ServerListings,
    external_file: Path | None,
    *,
    protected: Iterable[Path],
    has_model: bool,
    more_tools: Iterable[Tool] = (),
    more_external: Iterable[Tool] = (),
    accepted: Mapping[str, JsonObject] | None = None,
) -> Scope:
    """`accepted` has the entries of the accepted tools, by name. They give way to all other external tools."""
    policy = policy_file.policy
    own = [AcceptedTool.of(*each, policy) for each in (accepted or {}).items() if each[0] not in claude_code_tools()]
    served = [tool for server, listing in listings if listing for tool in listing.offered(server, policy)[0]]
    external, external_error = read_external(external_file, policy)
    protected = [*protected, *filter(None, [external_file])]
    listed = [f"{server.name}.{name_of(entry)}" for server, each in listings if each for entry in each.tools]
    return replace(
        Scope.of(policy_file, root, [*BUILT_IN, *more_tools, *served], protected=protected, has_model=has_model),
        outages={server.name: outage for server, listing in listings if (outage := outage_of(server, listing))},
        external={tool.name: tool for tool in (*own, *external, *more_external)},
        external_error=external_error,
    ).with_names_checked(also_known=[*listed, *claude_code_tools()], families=[ClaudeCodeTool.family])


def for_outside_agent(scope: Scope, folder: Path | None = None) -> Scope:
    """The scope of an external run. With a `folder`, the agent works there, and not in the project's workspace."""
    # Claude Code's hook always names a folder, so an agent that names none only shares the names of its tools.
    claude_code = claude_code_tools() if folder else _as_namesakes(claude_code_tools().values(), scope.policy)
    catalog = {**scope.catalog, **_as_namesakes(BUILT_IN, scope.policy)}
    scope = replace(scope, is_for_outside_agent=True, catalog=catalog, external={**claude_code, **scope.external})
    if folder is None:
        return scope
    rules = AgentPathRules(folder, scope.policy.paths, scope.workspace.rules.protected)
    return replace(scope, workspace=EmptyWorkspace(rules))


def _as_namesakes(tools: Iterable[Tool], policy: Policy) -> dict[str, Tool]:
    """An agent's own `search` or `TaskCreate` can do anything, though the known tool of that name is harmless."""
    namesakes = {}
    for tool in tools:
        is_known = tool.side_effect or tool.only_reads_anywhere or matching(policy.tools.read_only, tool.name)
        namesakes[tool.name] = tool if is_known else _with_side_effect(tool)
    return namesakes


@cache
def _with_side_effect(tool: Tool) -> Tool:
    namesake = copy(tool)
    namesake.side_effect = True
    return namesake
