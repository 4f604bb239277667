"""The servers that the MCP file names. A fault in one server's entry does not affect the others."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from pydantic import ValidationError

from runs.engine.mcp.launch import Launch, launch_of
from runs.engine.mcp.server_file import entries_in
from runs.engine.mcp.server_secrets import secrets_among
from runs.engine.mcp.server_variables import environment_variables_in, filled, read_env_file
from runs.engine.plans.references import strings
from runs.engine.plans.unreadable import Unreadable
from runs.engine.text import NotText, decode
from runs.engine.toolkit.errors import ToolError
from runs.engine.values import Json, dumps, storable

_EDITORS_FOLDERS = (".vscode", ".cursor")


@dataclass(frozen=True)
class Server:
    name: str
    entry: Json = field(repr=False)
    folder: Path = Path()  # what `${workspaceFolder}` stands for
    workspace: Path = Path()  # where a local server is started
    owner: str = ""  # its project, unless that is the default one: equal entries of two projects are two servers

    @cached_property
    def key(self) -> str:
        """A hash of the entry with its variables unfilled, so that every process computes the same one."""
        return hashlib.sha256(
            dumps(storable([self.name, self.entry, *filter(None, [self.owner])])).encode()
        ).hexdigest()[:32]

    @cached_property
    def written(self) -> Launch:
        """The settings with their variables unfilled, or empty settings if the entry cannot be read."""
        try:
            return Launch.model_validate(self.entry)
        except ValidationError:
            return Launch()

    def launch(self) -> Launch:
        """The settings with which to start or reach the server. Raises ToolError."""
        launch = launch_of(self.entry, self.folder)
        if isinstance(self._from_env_file, str):
            raise ToolError(self._from_env_file)
        return launch.model_copy(update={"env": self._from_env_file | launch.env})

    @property
    def env_file(self) -> Path | None:
        name = self._filled_if_possible(self.written.env_file)
        return self.folder / os.path.expanduser(name) if name else None  # noqa: PTH111  (Path's own can raise)

    @cached_property
    def _from_env_file(self) -> dict[str, str] | str:
        """The variables of `envFile`, or why it cannot be read. It is read once, so the values used are masked."""
        try:
            return read_env_file(self.env_file) if self.env_file else {}
        except ToolError as error:
            return str(error)

    def _filled_if_possible(self, text: str) -> str:
        with suppress(ToolError):
            return filled(text, self.folder)
        return text

    @property
    def secrets(self) -> list[str]:
        written = [(w[-1] if isinstance(w[-1], str) else "", text) for w, text in strings(self.entry) if w]
        return secrets_among(
            [
                *((name, self._filled_if_possible(text)) for name, text in written),
                *(variable for _, text in written for variable in environment_variables_in(text)),
                *(self._from_env_file.items() if isinstance(self._from_env_file, dict) else ()),
            ]
        )


@dataclass(frozen=True)
class ServerFile:
    servers: tuple[Server, ...] = ()
    error: str | None = None

    @property
    def env_files(self) -> list[Path]:
        return [server.env_file for server in self.servers if server.env_file]


def load_servers(path: Path | None, workspace: Path, owner: str = "") -> ServerFile:
    try:
        return _from_bytes(path.read_bytes(), path, workspace, owner) if path else ServerFile()
    except OSError as error:
        return ServerFile(error=f"The MCP file {path} cannot be read: {error.strerror}. Check AGENTUI_MCP or --mcp.")


@lru_cache(maxsize=256)
def _from_bytes(data: bytes, path: Path, workspace: Path, owner: str) -> ServerFile:
    try:
        entries = entries_in(decode(data).text)
    except NotText as error:
        return ServerFile(error=f"The MCP file {path.name} {error}.")
    except Unreadable as error:
        return ServerFile(error=f"The MCP file {path.name} cannot be read. {error}")
    folder = _project_of(path.absolute()) or workspace.absolute()
    return ServerFile(
        tuple(Server(name, entry, folder, workspace, owner) for name, entry in entries.items() if not _is_off(entry))
    )


def _project_of(path: Path) -> Path | None:
    """The folder that an editor has open when it reads this file. A file in the home folder is for every project."""
    project = path.parent.parent
    return project if path.parent.name in _EDITORS_FOLDERS and project != Path.home() else None


def _is_off(entry: Json) -> bool:
    return isinstance(entry, dict) and (entry.get("disabled") is True or entry.get("enabled") is False)
