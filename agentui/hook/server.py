"""The server that the hook asks, and the hook's own files, which are all outside the agent's folder."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from agentui.client.connection import Connection
from agentui.client.errors import AgentuiError

_AGENT_TOKEN = "aui_agent_"
_HOW_TO_GET_ONE = (
    "`agentui token NAME --agent` makes one, on the server. Put it in AGENTUI_TOKEN, and run `agentui hook --install`."
)


class Server(NamedTuple):
    url: str
    project: str | None
    token: str

    @classmethod
    def with_saved_token(cls, url: str | None, project: str | None) -> "Server":
        """The token is the agent token in AGENTUI_TOKEN, or else the one that `--install` saved."""
        server = cls(Connection(url, "none yet").url, project, os.environ.get("AGENTUI_TOKEN", "").strip())
        if not server.token.startswith(_AGENT_TOKEN):
            with suppress(FileNotFoundError):
                server = server._replace(token=server.token_file.read_text().strip())
        if not server.token:
            raise AgentuiError(f"The hook has no agent token for {server.url}. {_HOW_TO_GET_ONE}")
        if not server.token.startswith(_AGENT_TOKEN):
            raise AgentuiError(
                f"The hook takes only an agent token: with any other, the agent could approve its own calls. "
                f"{_HOW_TO_GET_ONE}"
            )
        return server

    def connect(self, **settings: Any) -> Connection:
        return Connection(self.url, self.token, **settings)

    @property
    def token_file(self) -> Path:
        return _home("XDG_CONFIG_HOME", ".config") / "hook-tokens" / file_name(self.url, self.project or "")

    @property
    def state_folder(self) -> Path:
        """One for each token, since a token reaches only its own runs."""
        return _home("XDG_STATE_HOME", ".local/state") / "hook" / file_name(self.url, self.project or "", self.token)


def _home(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual, "agentui")


def file_name(*parts: str) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def replace_file(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Nobody ever finds it half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    new = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with open(new, "wb", opener=private) as file:
            file.write(data)
        new.chmod(mode)
        new.replace(path)
    finally:
        new.unlink(missing_ok=True)


def private(path: str, flags: int) -> int:
    """An `opener` for files that only their owner may read."""
    return os.open(path, flags, 0o600)
