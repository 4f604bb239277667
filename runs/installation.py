"""This installation's settings, in the forms that the engine takes."""

import re
from functools import lru_cache

from django.conf import settings
from django.utils.module_loading import import_string

from runs.engine.llm.model import Role
from runs.engine.llm.prices import Prices
from runs.engine.policy.file import PolicyFile, load_policy
from runs.engine.text import repair
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Tool
from runs.engine.tools import BUILT_IN

# Masking a shorter value, such as a password "postgres", would garble ordinary text.
_SHORTEST_SECRET = 12
MASK = "[secret]"
# Only their hashes are kept, so API tokens are known by their form.
_TOKEN = re.compile(r"aui_[A-Za-z0-9_-]{43}")


def policy_file() -> PolicyFile:
    return load_policy(settings.AGENTUI.policy)


def scope(policy: PolicyFile | None = None) -> Scope:
    """Made anew for each use, so that it holds the policy as it stands now, unless another is given."""
    config = settings.AGENTUI
    tools = [*BUILT_IN, *map(_extra_tool, settings.AGENTUI_EXTRA_TOOLS)]
    return Scope.of(policy or policy_file(), config.workspace, tools, protected=config.protected, has_model=has_model())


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


def mask(text: str) -> str:
    """Text as it may be stored: valid Unicode, with no secret that this installation knows."""
    for secret in (settings.AGENTUI.api_key, settings.SECRET_KEY, settings.DATABASES["default"].get("PASSWORD")):
        if isinstance(secret, str) and len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK)
    return repair(_TOKEN.sub(MASK, text))
