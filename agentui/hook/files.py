"""What only the agent's machine knows about a path."""

import os
from pathlib import Path

from agentui.client.connection import Connection, JsonObject
from agentui.client.errors import AgentuiError

_PATHS_IN_A_REQUEST = 2_000
_SETTINGS = (".claude/settings.json", ".claude/settings.local.json", ".claude")


def located(given: str, working_folder: str, folder: Path) -> tuple[Path, Path]:
    """The absolute name of a path as Claude Code reads it, and the file that this name leads to."""
    spelt = Path(working_folder, os.path.expanduser(given.strip().strip("\ufeff")))  # noqa: PTH111  (Path's can raise)
    name, target = Path(os.path.normpath(spelt)), Path(os.path.realpath(spelt))
    if Path(os.path.realpath(name)) != target:
        raise AgentuiError(f"`{given}` has `..` after a link, which can be read in two ways. Spell the path out.")
    # The folder itself is often reached through a link, as /tmp is on macOS.
    for above in (*reversed(name.parents), name) if name != target else ():
        if Path(os.path.realpath(above)) == folder:
            return folder / name.relative_to(above), target
    return name, target


def name_among_settings(target: Path, folder: Path) -> Path | None:
    """The name under which Claude Code reads this file as its settings, which may be links to files elsewhere."""
    for name in (folder / each for each in _SETTINGS):
        if target.is_relative_to(real := os.path.realpath(name)):
            return name / target.relative_to(real)
    return None


def is_own_file(target: Path, event: JsonObject, *, writes: bool) -> bool:
    """Whether it is a plan's draft or, to be read, one of Claude Code's memories or this conversation's outputs."""
    own = Path(os.path.realpath(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude"))
    if target.parent == own / "plans" and target.suffix == ".md":
        return True
    if writes:
        return False
    transcript = Path(os.path.realpath(event.get("transcript_path") or own / "none"))
    saved = (transcript.parent / "memory", transcript.parent / event["session_id"] / "tool-results")
    is_background_output = target.match(f"claude-{os.getuid()}/*/*/tasks/*.output")
    return any(map(target.is_relative_to, saved)) or (is_background_output and target.parts[-3] == event["session_id"])


def text_of(file: Path, most_bytes: int) -> str:
    """Raises ValueError unless it is a file of UTF-8 text within the limit."""
    if not file.is_file() or file.stat().st_size > most_bytes:
        raise ValueError(f"{file} is not a small file")
    return file.read_bytes().decode()


def unreadable(connection: Connection, run: int, paths: list[str]) -> list[str]:
    """Those of the paths that the policy does not let the agent read."""
    refused: list[str] = []
    for start in range(0, len(paths), _PATHS_IN_A_REQUEST):
        body = {"paths": paths[start : start + _PATHS_IN_A_REQUEST]}
        refused += connection.request("POST", f"/runs/{run}/unreadable", body, expect={"paths"})["paths"]
    return refused
