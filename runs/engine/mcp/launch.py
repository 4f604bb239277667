"""What an entry in the MCP file may say about how its server is started or reached."""

import difflib
import re
from functools import partial
from pathlib import Path

from pydantic import AliasChoices, AliasGenerator, BaseModel, ConfigDict, Field, StrictBool, ValidationError

from runs.engine.mcp.server_variables import filled
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.targets import parse_url
from runs.engine.values import Json, JsonObject, place, shorten, storable

# Each setting, under the names that the editors and agents which share this file have for it.
_SPELLINGS = {
    "command": ("command",),
    "args": ("args",),
    "env": ("env", "environment"),
    "env_file": ("envFile",),
    "cwd": ("cwd", "workingDirectory"),
    "url": ("url", "serverUrl", "httpUrl"),
    "headers": ("headers",),
    "type": ("type", "transport", "transportType"),
    "seconds": ("timeoutSeconds",),
    "only_tools": ("includeTools", "enabledTools", "tools"),
    "hidden_tools": ("excludeTools", "disabledTools"),
    "disabled": ("disabled",),
    "enabled": ("enabled",),
}
_KEYS = [key for keys in _SPELLINGS.values() for key in keys]
_LOCAL_TYPES, _REMOTE_TYPES = ("", "stdio", "local"), ("", "http", "streamablehttp", "remote")
_SIGN_IN = "agentui cannot sign in that way. Remove it, and give a token under `headers`."
# If these keys were ignored, the server would run with more rights than its entry gives it, or as somebody else.
_UNSUPPORTED = dict.fromkeys(("auth", "oauth", "authProviderType", "headersHelper"), _SIGN_IN) | {
    "sandboxEnabled": "agentui does not confine a server. Remove it to run the server unconfined, or use a container."
}
_BARE_VARIABLE = re.compile(r"(?:Bearer )?\$([A-Z_][A-Z0-9_]*)")


class Launch(BaseModel):
    """One server's settings. Unknown keys are ignored, because other programs keep theirs in the same file."""

    model_config = ConfigDict(
        frozen=True,
        coerce_numbers_to_str=True,
        alias_generator=AliasGenerator(validation_alias=lambda name: AliasChoices(*_SPELLINGS[name])),
    )

    command: str = ""
    args: list[str] = []
    env: dict[str, str | None] = {}  # None takes a variable away
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    type: str = ""
    seconds: float = Field(default=120, gt=0, le=3_600)
    only_tools: list[str] = ["*"]
    hidden_tools: list[str] = []
    disabled: StrictBool = False
    enabled: StrictBool = True

    def offers(self, tool: str) -> bool:
        return bool({"*", tool} & set(self.only_tools)) and not {"*", tool} & set(self.hidden_tools)


def launch_of(entry: Json, folder: Path) -> Launch:
    """The settings of an entry, with its variables filled in. Raises ToolError."""
    if not isinstance(entry, dict):
        raise ToolError('Its entry must be an object, such as {"command": "uvx", "args": ["mcp-server-git"]}.')
    _check_keys(entry)
    used = {key: value for key, value in entry.items() if key in _KEYS}
    try:
        written = Launch.model_validate(used)  # the plan checks read the unfilled entry, so it must be valid too
        launch = Launch.model_validate(storable(used, partial(filled, folder=folder)))
    except ValidationError as error:
        first = error.errors()[0]
        raise ToolError(f"Its entry is wrong at `{place(first['loc'])}`: {first['msg']}.") from None
    _check_braces(written)
    _check_transport(launch)
    return launch


def unused_keys(entry: Json) -> list[str]:
    return [key for key in entry if key not in _KEYS] if isinstance(entry, dict) else []


def _check_keys(entry: JsonObject) -> None:
    """Refuse the keys that would change what the entry means if they were ignored."""
    known = {key.lower(): key for key in _KEYS}
    for key, value in entry.items():
        if key in _UNSUPPORTED and value not in (False, None):
            raise ToolError(f"Its entry has `{key}`, and {_UNSUPPORTED[key]}")
        close = difflib.get_close_matches(key.strip().lower(), known, n=1, cutoff=0.85)
        if close and key not in _KEYS:
            raise ToolError(f"Its entry has the unknown key `{shorten(key)}`. Did you mean `{known[close[0]]}`?")
    for keys in _SPELLINGS.values():
        given = [key for key in keys if key in entry]
        if differing := [key for key in given[1:] if entry[key] != entry[given[0]]]:
            raise ToolError(f"Its entry has both `{given[0]}` and `{differing[0]}`, which mean the same. Keep one.")


def _check_braces(written: Launch) -> None:
    for name, text in (*written.env.items(), *written.headers.items()):
        if _BARE_VARIABLE.fullmatch(text or ""):
            raise ToolError(f"Its `{name}` names a variable without braces. Write `${{NAME}}` for `$NAME`.")


def _check_transport(launch: Launch) -> None:
    kind = re.sub(r"[-_]", "", launch.type.lower())
    if kind == "sse":
        raise ToolError("It uses the SSE transport, which is not supported. Give its streamable HTTP address.")
    if bool(launch.command) == bool(launch.url):
        raise ToolError("Its entry needs either `command` or `url`.")
    if kind not in (_LOCAL_TYPES if launch.command else _REMOTE_TYPES):
        raise ToolError(
            f"Its `type` is `{shorten(launch.type)}`. Use `stdio` with a `command`, or `http` with a `url`."
        )
    if launch.url:
        parse_url(launch.url, "Its `url`")
    if odd := [name for name, text in launch.headers.items() if not (text.isascii() and text.isprintable())]:
        raise ToolError(f"Its header `{odd[0]}` holds a character that none may, such as a no-break space.")
