"""Builds a Scope from a policy and all the tools. The server and the commands both use this, so that they agree."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from runs.engine.mcp.listed_tools import name_of, read_external
from runs.engine.mcp.server_tools import Listing, outage_of
from runs.engine.mcp.servers import Server
from runs.engine.policy.file import PolicyFile
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.tools import BUILT_IN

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
) -> Scope:
    policy = policy_file.policy
    served = [tool for server, listing in listings if listing for tool in listing.offered(server, policy)[0]]
    external, external_error = read_external(external_file, policy)
    protected = [*protected, *filter(None, [external_file])]
    listed = [f"{server.name}.{name_of(entry)}" for server, each in listings if each for entry in each.tools]
    return replace(
        Scope.of(policy_file, root, [*BUILT_IN, *more_tools, *served], protected=protected, has_model=has_model),
        outages={server.name: outage for server, listing in listings if (outage := outage_of(server, listing))},
        external={tool.name: tool for tool in (*external, *more_external)},
        external_error=external_error,
    ).with_names_checked(also_known=listed)
