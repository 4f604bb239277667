"""What steps do to files: each path's state before and after. The bytes are kept apart, by their hashes."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from pydantic import BaseModel

ABSENT = "absent"  # the fingerprint of a path at which there is no file
LINK_MODE = 0o777
# All that a copy gets of a mode. It has another owner, so it must not get the bits that run a program as its owner.
PERMISSIONS = 0o777


class FileState(BaseModel, frozen=True):
    hash: str  # the SHA-256 of its bytes
    mode: int
    target: str | None = None  # where it points, if it is a symbolic link

    @property
    def is_link(self) -> bool:
        return self.target is not None


def fingerprint(state: FileState | None) -> str:
    """The same value that `Workspace.state` gives for a file in this state."""
    if state is None:
        return ABSENT
    return f"link:{state.hash}" if state.is_link else state.hash


@dataclass(frozen=True)
class File:
    data: bytes  # for a symbolic link, its target
    mode: int
    is_link: bool = False

    @property
    def target(self) -> str | None:
        return os.fsdecode(self.data) if self.is_link else None

    @cached_property
    def state(self) -> FileState:
        mode = LINK_MODE if self.is_link else self.mode
        return FileState(hash=hashlib.sha256(self.data).hexdigest(), mode=mode, target=self.target)


class PathChange(BaseModel, frozen=True):
    path: str
    before: FileState | None
    after: FileState | None
    source: str | None = None  # the path that the file was moved from
    folder: str | None = None  # the topmost folder that is made with this file, or is removed with it once empty

    def reversed(self) -> "PathChange":
        return PathChange(path=self.path, before=self.after, after=self.before, folder=self.folder)


class ChangeSet(BaseModel, frozen=True):
    """Changes that are applied together or not at all. Each path is in it once, and they are sorted by path."""

    items: tuple[PathChange, ...] = ()
    dropped: tuple[str, ...] = ()  # paths that a command changed and that are not kept, such as caches

    @classmethod
    def combined(cls, sets: Iterable["ChangeSet"]) -> "ChangeSet":
        """What the sets come to when they are applied in this order."""
        by_path: dict[str, PathChange] = {}
        made: set[str] = set()
        dropped: set[str] = set()
        for each in sets:
            dropped.update(each.dropped)
            sources = {c.path: (first := by_path.get(c.source)) and first.source for c in each.items if c.source}
            made.update(change.folder for change in each.items if change.folder and change.before is None)
            for change in each.items:
                earlier = by_path.get(change.path, change)
                source = sources.get(change.path) or change.source or earlier.source
                by_path[change.path] = PathChange(
                    path=change.path,
                    before=earlier.before,
                    after=change.after,
                    source=source if change.after and source != change.path else None,
                    # A file can be put into a folder that an earlier file made, and outlast that file.
                    folder=_topmost(made, change.path) if earlier.before is None else change.folder,
                )
        items = (by_path[path] for path in sorted(by_path))
        return cls(items=tuple(each for each in items if each.before != each.after), dropped=tuple(sorted(dropped)))

    @property
    def paths(self) -> list[str]:
        return [change.path for change in self.items]

    @property
    def hashes(self) -> set[str]:
        """The hashes of all the bytes that applying it, showing it or reverting it needs."""
        return {state.hash for change in self.items for state in (change.before, change.after) if state}

    @property
    def swapped(self) -> set[str]:
        """The new files that take the place of a folder, or whose folder takes that of a file."""
        deleted = {change.path for change in self.items if change.after is None}
        emptied = {folder for path in deleted for folder in folders_above(path)}
        added = (change.path for change in self.items if change.before is None)
        return {path for path in added if path in emptied or not deleted.isdisjoint(folders_above(path))}

    @property
    def fingerprints_after(self) -> dict[str, str]:
        return {change.path: fingerprint(change.after) for change in self.items}


def _topmost(folders: set[str], path: str) -> str | None:
    return next((folder for folder in folders_above(path) if folder in folders), None)


def folders_above(path: str) -> list[str]:
    """The folders that lead to a resolved path, the topmost first."""
    return [path[:index] for index, char in enumerate(path) if char == "/"]


@dataclass(frozen=True)
class Drafted:
    """A change set with its bytes."""

    changes: ChangeSet = field(default_factory=ChangeSet)
    contents: Mapping[str, bytes] = field(default_factory=dict)  # by hash

    def file(self, state: FileState | None) -> File | None:
        return File(self.contents[state.hash], state.mode, state.is_link) if state else None

    @property
    def files(self) -> dict[str, File | None]:
        """Each path as it is afterwards."""
        return {change.path: self.file(change.after) for change in self.changes.items}
