"""Listing the files of a workspace."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from runs.engine.policy.patterns import Patterns
from runs.engine.text import NotText, decode, repair
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.workspace import MissingFile, Workspace

_Ignores = tuple[tuple[str, Patterns], ...]


@dataclass(frozen=True)
class Entry:
    path: str
    size: int


def walk(workspace: Workspace, given: str = ".", *, gitignore: bool = False) -> Iterator[Entry]:
    """The files that plans may read, shallow ones first. Links to folders are not followed."""
    start = workspace.resolve(given, Access.LIST)
    if workspace.kind(start) != "folder":
        raise MissingFile(f"There is no folder `{start}` in the workspace.")
    ignores: _Ignores = ()
    for parent in reversed(PurePosixPath(start).parents) if gitignore else ():
        ignores += _ignores(workspace, str(parent))
    queue = deque([(start, ignores)])
    while queue:
        folder, ignores = queue.popleft()
        ignores += _ignores(workspace, folder) if gitignore else ()
        for entry in _entries(workspace, folder):
            path = PurePosixPath(folder, entry.name).as_posix()
            with suppress(OSError):
                if entry.is_dir(follow_symlinks=False):
                    if not _ignored(path + "/", ignores) and not workspace.rules.judge(path, Access.LIST).refusal:
                        queue.append((path, ignores))
                elif entry.is_file() and not _ignored(path, ignores) and _readable(workspace, path):
                    yield Entry(path, entry.stat().st_size)


def _readable(workspace: Workspace, path: str) -> bool:
    return not workspace.rules.judge(path, Access.READ).refusal


def _entries(workspace: Workspace, folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(workspace.rules.root / folder) as entries:
            # A name that is not Unicode, or holds a backslash, cannot be named in a plan.
            usable = (e for e in entries if repair(e.name) == e.name and "\\" not in e.name)
            return sorted(usable, key=lambda entry: entry.name)
    except OSError:
        return []


def _ignores(workspace: Workspace, folder: str) -> _Ignores:
    try:
        with workspace.open(PurePosixPath(folder, ".gitignore").as_posix()) as file:
            lines = decode(file.read(1_000_000)).text.split("\n")
    except (ToolError, NotText):
        return ()
    return (("" if folder == "." else folder + "/", Patterns(filter(_is_pattern, lines))),)


def _is_pattern(line: str) -> bool:
    try:
        Patterns([line])
    except ValueError:
        return False  # git passes over such a line too
    return True


def _ignored(path: str, ignores: _Ignores) -> bool:
    for folder, patterns in reversed(ignores):
        if (decision := patterns.decide(path.removeprefix(folder))) is not None:
            return decision
    return False
