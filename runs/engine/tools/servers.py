"""The `mcpServers` file. A fault in one server's entry is that server's alone."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from runs.engine.plans.references import strings
from runs.engine.plans.syntax import parse_json
from runs.engine.plans.unreadable import Unreadable
from runs.engine.text import NotText, decode
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.targets import parse_url
from runs.engine.values import Json, dumps, place, storable

_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_NAMES_A_SECRET = re.compile(r"key|token|secret|passw|credential|auth(?!or(?!i[sz]))|cookie", re.IGNORECASE)
_WITHIN_TEXT = re.compile(
    r"://[^/\s:@]*:([^/\s]+)@"  # a URL's password
    r"|(?:key|token|secret|password|authorization)(?:=|: )(?:Bearer |Basic )?([^\s&]+)"  # in a query or a header
    r"|--[\w-]*(?:key|token|secret|password) (\S+)",  # after a flag
    re.IGNORECASE,
)


class Launch(BaseModel):
    """Other programs keep settings of their own in the same file, so unknown keys are passed over."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = Field(default="", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, str] = {}
    type: str = Field(default="", validation_alias=AliasChoices("type", "transport"))
    seconds: float = Field(default=120, validation_alias="timeoutSeconds", gt=0, le=3_600)


@dataclass(frozen=True)
class Server:
    name: str
    entry: Json = field(repr=False)

    @cached_property
    def key(self) -> str:
        """Of the entry as it is written, so that a process which lacks its variables agrees."""
        return hashlib.sha256(dumps(storable([self.name, self.entry])).encode()).hexdigest()[:32]

    @cached_property
    def written(self) -> Launch:
        """With its variables not filled in, and empty if it cannot be read."""
        try:
            return Launch.model_validate(self.entry)
        except ValidationError:
            return Launch()

    def launch(self) -> Launch:
        """Raises ToolError."""
        try:
            Launch.model_validate(self.entry)  # checks go by `written`, so that must hold too
            launch = Launch.model_validate(storable(self.entry, _filled))
        except ValidationError as error:
            first = error.errors()[0]
            raise ToolError(f"Its entry is wrong at `{place(first['loc']) or self.name}`: {first['msg']}.") from None
        if launch.type == "sse":
            raise ToolError("It uses the SSE transport, which is not supported. Give its streamable HTTP address.")
        if bool(launch.command) == bool(launch.url):
            raise ToolError("Its entry needs either `command` or `url`.")
        if launch.url:
            parse_url(launch.url, "Its `url`")
        if odd := [name for name, text in launch.headers.items() if not (text.isascii() and text.isprintable())]:
            raise ToolError(f"Its header `{odd[0]}` holds a character that none may, such as a no-break space.")
        return launch

    @property
    def secrets(self) -> list[str]:
        """The values whose names say that they are secret, with and without a scheme such as `Bearer`."""
        written = [(str(where[-1]), text) for where, text in strings(self.entry) if where]
        filled = [(name, _VARIABLE.sub(lambda m: _value(m) or "", text)) for name, text in written]
        used = [(m[1], os.environ.get(m[1], "")) for _, text in written for m in _VARIABLE.finditer(text)]
        values = [text.strip() for name, text in (*filled, *used) if _NAMES_A_SECRET.search(name)]
        values += map("".join, _WITHIN_TEXT.findall(" ".join(text for _, text in filled)))
        return [each for value in values for each in (value, value.rpartition(" ")[2])]


def _value(variable: re.Match[str]) -> str | None:
    return os.environ.get(variable[1]) or variable[2]


def _filled(text: str) -> str:
    def required(variable: re.Match[str]) -> str:
        if (value := _value(variable)) is None:
            raise ToolError(f"It needs the variable {variable[1]}, which is not set. Set it and restart.")
        return value

    return _VARIABLE.sub(required, text)


@dataclass(frozen=True)
class ServerFile:
    servers: tuple[Server, ...] = ()
    error: str | None = None


def load_servers(path: Path | None) -> ServerFile:
    try:
        return _from_bytes(path.read_bytes(), path.name) if path else ServerFile()
    except OSError as error:
        return ServerFile(error=f"The MCP file {path} cannot be read: {error.strerror}. Check AGENTUI_MCP.")


@lru_cache(maxsize=4)
def _from_bytes(data: bytes, name: str) -> ServerFile:
    try:
        document = parse_json(decode(data).text)
    except NotText as error:
        return ServerFile(error=f"The MCP file {name} {error}.")
    except Unreadable as error:
        return ServerFile(error=f"The MCP file {name} cannot be read. {error}")
    entries = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(entries, dict):
        return ServerFile(error=f'The MCP file {name} must have the form {{"mcpServers": {{"NAME": {{...}}}}}}.')
    return ServerFile(tuple(Server(key, entry) for key, entry in entries.items() if not _is_off(entry)))


def _is_off(entry: Json) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False)
