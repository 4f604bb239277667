"""Requests that the server must get even if it is away just now, or this hook is killed. A later hook sends them."""

import fcntl
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentui.client.connection import Connection, JsonObject, new_key
from agentui.client.errors import ApiError, Unreachable
from agentui.hook.server import Server, private

_LONGEST_FAILING = 3_600


class Outbox:
    def __init__(self, server: Server) -> None:
        self._folder = server.state_folder / "outbox"
        self._folder.mkdir(parents=True, exist_ok=True)

    def add(self, path: str, body: JsonObject) -> None:
        with self.held(path, body):
            pass

    @contextmanager
    def held(self, path: str, body: JsonObject) -> Iterator[Path]:
        """Nobody sends the request while the block runs. Delete the file that this gives to take the request back."""
        entry = self._folder / f"{time.time_ns()}-{new_key()}.json"
        new = entry.with_suffix(".new")
        with open(new, "w", opener=private) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            json.dump({"path": path, "body": body}, file)
            file.flush()
            new.rename(entry)
            yield entry

    def send(self, connection: Connection) -> None:
        """Oldest first. Each of them is safe to send twice."""
        for entry in sorted(self._folder.glob("*.json")):
            with suppress(FileNotFoundError, BlockingIOError), entry.open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                try:
                    request = json.load(file)
                    if entry.exists():  # or it was taken back just now
                        connection.request("POST", request["path"], request["body"])
                except ValueError:
                    pass  # a crash has cut the file short
                except ApiError as refusal:
                    if refusal.is_temporary:
                        raise
                except Unreachable as fault:
                    # One that the server always fails on must not hold up the others for ever.
                    if not (fault.may_have_arrived and entry.stat().st_mtime < time.time() - _LONGEST_FAILING):
                        raise
                entry.unlink()
