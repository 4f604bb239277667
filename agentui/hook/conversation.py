"""Which run a conversation is. Its hooks are separate processes, often at the same time, so a file holds that."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentui.client.connection import Connection, JsonObject, new_key
from agentui.client.errors import ApiError
from agentui.hook.server import Server, file_name, private

_NO_PROMPT = "A conversation with Claude Code"
_KEPT_SECONDS = 90 * 86_400


class Conversation:
    """The file has `run` while one is open. Before that it has what the next one is submitted with."""

    def __init__(self, server: Server, event: JsonObject) -> None:
        self._project = server.project
        self._file = server.state_folder / "conversations" / file_name(event["session_id"])
        with self._state() as state:
            started_in = os.environ.get("CLAUDE_PROJECT_DIR") or event.get("cwd") or "."
            self.folder = Path(state.setdefault("folder", os.path.realpath(started_in)))
            self.run: int | None = state.get("run")
            self.last_words: str | None = state.get("last_words")

    @contextmanager
    def _state(self) -> Iterator[JsonObject]:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        with open(self._file, "a+", opener=private) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            state: JsonObject = {}
            with suppress(ValueError):  # it is new, or a crash has cut it short
                state = json.load(file)
            before = dict(state)
            try:
                yield state
            finally:
                if state != before:
                    file.truncate(0)
                    json.dump(state, file)

    def note_prompt(self, prompt: str) -> None:
        """The first prompt that no run has had is the next run's task."""
        with self._state() as state:
            if "run" not in state and "key" not in state and prompt.strip():
                state.update(task=prompt, key=new_key())

    def note_last_words(self, words: str) -> None:
        with self._state() as state:
            state["last_words"] = words

    def open_run(self, connection: Connection) -> int:
        """The open run. If there is none, one is submitted, as a follow-up of the conversation's last one."""
        with self._state() as state:
            if "run" not in state:
                state.setdefault("key", new_key())
                try:
                    state["run"] = self._submit(connection, state)
                except ApiError as refusal:
                    if refusal.code not in ("not_found", "wrong_state") or state.pop("follows", None) is None:
                        raise
                    state["run"] = self._submit(connection, state)
                del state["key"]
            self.run = run = int(state["run"])
        return run

    def _submit(self, connection: Connection, state: JsonObject) -> int:
        fields = {"project": self._project, "folder": str(self.folder), "follows": state.get("follows")}
        return int(connection.submit(state.get("task", _NO_PROMPT), key=state["key"], external=True, **fields)["id"])

    def leave(self, run: int) -> None:
        """The run has ended. Another hook may have seen that first, and opened the next one."""
        with self._state() as state:
            if state.get("run") == run:
                state["follows"] = state.pop("run")
                state.pop("last_words", None)
        self.run = None

    def forget_old_ones(self) -> None:
        for file in self._file.parent.iterdir():
            with suppress(FileNotFoundError):
                if file.stat().st_mtime < time.time() - _KEPT_SECONDS and file != self._file:
                    file.unlink()
