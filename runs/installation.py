"""This installation's settings, in the forms that the engine takes."""

import os
from dataclasses import replace
from functools import lru_cache

from django.conf import settings
from django.utils.module_loading import import_string

from runs.engine.llm.model import Role
from runs.engine.llm.prices import Prices
from runs.engine.mcp.listed_tools import external_file
from runs.engine.mcp.server_tools import Listings
from runs.engine.mcp.servers import ServerFile, load_servers
from runs.engine.policy.file import PolicyFile, load_policy
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.tools.assemble import ServerListings, assemble_scope
from runs.masking import mask, stamp_of

_last_scope: tuple[object, Scope] | None = None


def policy_file() -> PolicyFile:
    """As it stands now. Whether it has an error also depends on which tools there are."""
    return scope().policy_file


def server_file() -> ServerFile:
    return load_servers(settings.AGENTUI.mcp, settings.AGENTUI.workspace)


def listings() -> Listings:
    return Listings(settings.AGENTUI.data / "mcp")


def scope(policy: PolicyFile | None = None) -> Scope:
    """With the policy as it stands now, unless another is given. Its files are read for each use."""
    global _last_scope
    config, policy = settings.AGENTUI, policy or load_policy(settings.AGENTUI.policy)
    listed = [(server, listings().read(server)) for server in server_file().servers]
    external = external_file(policy.policy, config.policy)
    root = os.path.realpath(config.workspace)
    made_of = (config, root, policy, listed, stamp_of(external), tuple(settings.AGENTUI_EXTRA_TOOLS))
    last = _last_scope
    if last is None or last[0] != made_of:
        last = _last_scope = made_of, new_scope(policy, listed)
    return last[1]


def new_scope(policy: PolicyFile, listed: ServerListings) -> Scope:
    config = settings.AGENTUI
    assembled = assemble_scope(
        policy,
        config.workspace,
        listed,
        external_file(policy.policy, config.policy),
        protected=[*config.protected, listings().folder, *server_file().env_files],
        has_model=has_model(),
        more_tools=map(_extra_tool, settings.AGENTUI_EXTRA_TOOLS),
    )
    return replace(assembled, mask=mask)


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
