"""Keeps `Grep` out of the files that may not be read. Each file of its folder is either judged or left out."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from agentui.client.connection import Connection, JsonObject
from agentui.client.errors import AgentuiError
from agentui.hook.files import unreadable

_MOST_FILES = 50_000
_MOST_LEFT_OUT = 2_000
_REPOSITORIES = (".git", ".hg", ".svn", ".jj")


def without_unreadable_files(args: JsonObject, target: Path, connection: Connection, run: int) -> JsonObject:
    """The search's arguments, with a `glob` that leaves such files out. The last pattern that fits a file decides."""
    args = args | {"path": str(target)}
    if not target.is_dir():
        if unreadable(connection, run, [str(target)]):
            raise AgentuiError(f"`{target}` is not among the paths that may be read (paths.read).")
        return args
    ignored = _ignored_folders(target)
    files = list(islice(_files_below(target, ignored), _MOST_FILES + 1))
    if len(files) > _MOST_FILES:
        raise AgentuiError(f"`{target}` has over {_MOST_FILES:,} files, too many to check. Search a smaller folder.")
    refused = [os.path.relpath(path, target) for path in unreadable(connection, run, files)]
    if len(refused) + len(ignored) > _MOST_LEFT_OUT:
        raise AgentuiError(f"`{target}` has too many files that must be left out. Search a smaller folder.")
    left_out = [*_REPOSITORIES, *(_pattern_for(path) for path in (*sorted(ignored), *refused))]
    return args | {"glob": " ".join([args.get("glob") or "", *(f"!{each}" for each in left_out)]).strip()}


def _pattern_for(path: str) -> str:
    """It starts with `**`, because ripgrep reads a pattern from whichever folder it is run in."""
    # Claude Code parts patterns at spaces and commas, so those cannot be escaped.
    return "**/" + re.sub(r"[^A-Za-z0-9_./-]+", "*", path)


def _ignored_folders(target: Path) -> set[str]:
    """Those that git ignores, such as node_modules. A search passes them over anyway, unless its `glob` names them."""
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-zoi", "--exclude-standard", "--directory"]
    with suppress(OSError, subprocess.SubprocessError):
        listed = subprocess.run(command, cwd=target, capture_output=True, check=True, timeout=10).stdout
        return {each[:-1] for each in os.fsdecode(listed).split("\0") if each.endswith("/") and each[:2] != "./"}
    return set()


def _files_below(target: Path, ignored: set[str]) -> Iterator[str]:
    for parent, folders, names in os.walk(target):
        inside = f"{parent}/"[len(str(target)) + 1 :]
        folders[:] = [each for each in folders if each not in _REPOSITORIES and inside + each not in ignored]
        yield from (f"{parent}/{name}" for name in names if name not in _REPOSITORIES)
