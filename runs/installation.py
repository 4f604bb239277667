"""The settings that all projects share, in the forms that the engine takes."""

from functools import lru_cache

from django.conf import settings
from django.utils.module_loading import import_string

from runs.engine.llm.model import Role
from runs.engine.llm.prices import Prices
from runs.engine.llm.service import Provider
from runs.engine.mcp.server_tools import Listings
from runs.engine.toolkit.tool import Tool


def listings() -> Listings:
    return Listings(settings.AGENTUI.data / "mcp")


def extra_tools() -> list[Tool]:
    return [_extra_tool(path) for path in settings.AGENTUI_EXTRA_TOOLS]


@lru_cache
def _extra_tool(path: str) -> Tool:
    tool: Tool = import_string(path)()
    return tool


def has_model() -> bool:
    return settings.AGENTUI.service is not None


def model_name(role: Role) -> str:
    return settings.AGENTUI.model if role == "planner" else settings.AGENTUI.fast_model


def prices() -> Prices:
    config = settings.AGENTUI
    return Prices(
        config.data / "prices.toml",
        local=(config.model, config.fast_model) if config.provider is Provider.LOCAL else (),
        is_regional=config.provider is Provider.VERTEX and config.region != "global",
    )
