"""This installation's settings, in the forms that the engine takes."""

import os
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from django.conf import settings
from django.utils.module_loading import import_string

from runs.engine.llm.model import Role
from runs.engine.llm.prices import Prices
from runs.engine.policy.file import PolicyFile, load_policy
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.tools import BUILT_IN
from runs.engine.tools.listed import external_file, read_external
from runs.engine.tools.served import Listing, Listings, outage_of
from runs.engine.tools.servers import Server, ServerFile, load_servers
from runs.masking import mask, stamp_of

_last_scope: tuple[object, Scope] | None = None


def policy_file() -> PolicyFile:
    return load_policy(settings.AGENTUI.policy)


def server_file() -> ServerFile:
    return load_servers(settings.AGENTUI.mcp)


def listings() -> Listings:
    return Listings(settings.AGENTUI.data / "mcp")


def scope(policy: PolicyFile | None = None) -> Scope:
    """With the policy as it stands now, unless another is given. Its files are read for each use."""
    global _last_scope
    config, policy = settings.AGENTUI, policy or policy_file()
    listed = [(server, listings().read(server)) for server in server_file().servers]
    external = external_file(policy.policy, config.policy)
    root = os.path.realpath(config.workspace)
    made_of = (config, root, policy, listed, stamp_of(external), tuple(settings.AGENTUI_EXTRA_TOOLS))
    last = _last_scope
    if last is None or last[0] != made_of:
        last = _last_scope = made_of, _new_scope(policy, listed, external)
    return last[1]


def _new_scope(policy: PolicyFile, listed: list[tuple[Server, Listing | None]], external: Path | None) -> Scope:
    config = settings.AGENTUI
    served = [tool for server, listing in listed if listing for tool in listing.offered(server, policy.policy)[0]]
    tools = [*BUILT_IN, *map(_extra_tool, settings.AGENTUI_EXTRA_TOOLS), *served]
    protected = [*config.protected, listings().folder, *filter(None, [external])]
    external_tools, external_error = read_external(external, policy.policy)
    return replace(
        Scope.of(policy, config.workspace, tools, protected=protected, has_model=has_model()),
        outages={server.name: outage for server, listing in listed if (outage := outage_of(server, listing))},
        external={tool.name: tool for tool in external_tools},
        external_error=external_error,
        mask=mask,
    )


@lru_cache
def _extra_tool(path: str) -> Tool:
    tool: Tool = import_string(path)()
    return tool


def has_model() -> bool:
    return bool(settings.AGENTUI.api_key)


def model_name(role: Role) -> str:
    return settings.AGENTUI.model if role == "planner" else settings.AGENTUI.fast_model


def prices() -> Prices:
    return Prices(settings.AGENTUI.data / "prices.toml")
