"""A private view of the workspace. Tools read through it to the disk, and what they write stays in memory."""

import hashlib
import threading
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any, TypeVar

from runs.engine.toolkit.attributes import read_only
from runs.engine.toolkit.changes import (
    ABSENT,
    ChangeSet,
    Drafted,
    File,
    FileState,
    PathChange,
    fingerprint,
    folders_above,
)
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.workspace import TargetChanged, Workspace, no_such_file

MAX_DRAFT_BYTES = 250_000_000  # of all changed files, before and after
MAX_CHANGED_FILES = 5_000
T = TypeVar("T")


class Resources:
    """Things that are costly to make, and so are kept for all the steps that share a draft."""

    def __init__(self) -> None:
        self._kept: dict[str, Any] = {}
        self._stack = ExitStack()
        self._lock = threading.Lock()

    def get(self, key: str, make: Callable[[], AbstractContextManager[T]]) -> T:
        with self._lock:
            if key not in self._kept:
                self._kept[key] = self._stack.enter_context(make())
            kept: T = self._kept[key]
        return kept

    def __bool__(self) -> bool:
        return bool(self._kept) or self._lock.locked()

    def close(self) -> None:
        with self._lock:
            self._kept.clear()
            self._stack.close()


@dataclass
class _OwnChanges:
    """What one step has done. The copies of a draft that `granting` makes all share it."""

    files: dict[str, File | None] = field(default_factory=dict)
    changes: dict[str, PathChange] = field(default_factory=dict)
    contents: dict[str, bytes] = field(default_factory=dict)
    size: int = 0
    seen: dict[str, str] = field(default_factory=dict)  # the fingerprint of each file when it was first read


@dataclass(frozen=True)
class Draft(Workspace):
    """One step's view: the workspace, the changes of earlier steps over that, and its own changes on top."""

    earlier: Mapping[str, File | None] = field(default_factory=dict)
    resources: Resources = field(default_factory=Resources)
    dropped: list[str] = field(default_factory=list)
    own: _OwnChanges = field(default_factory=_OwnChanges)

    @classmethod
    def over(
        cls, workspace: Workspace, earlier: Mapping[str, File | None], resources: Resources | None = None
    ) -> "Draft":
        kept = Resources() if resources is None else resources
        return cls(workspace.rules.over(earlier), workspace.granted, earlier=earlier, resources=kept)

    @property
    def files(self) -> Mapping[str, File | None]:
        return ChainMap(self.own.files, self.earlier)  # type: ignore[arg-type]  # only the first is ever written

    @property
    def drafted(self) -> Drafted:
        """The changes that were made through this draft, without those of earlier steps."""
        items = (change for _, change in sorted(self.own.changes.items()) if change.before != change.after)
        changes = ChangeSet(items=tuple(items), dropped=tuple(sorted(set(self.dropped))))
        return Drafted(changes, {each: self.own.contents[each] for each in changes.hashes})

    @property
    def written(self) -> dict[str, str]:
        """The fingerprint of each file that was written through this draft, even if that left it as it was."""
        return {path: fingerprint(change.after) for path, change in self.own.changes.items()}

    def _hides_disk(self, path: str) -> bool:
        """Whether the draft has changed this path, or a file that is on the way to it."""
        files = self.files
        return path in files or any(folder in files for folder in folders_above(path))

    def kind(self, path: str) -> str | None:
        files, prefix = self.files, f"{path}/"
        if files.get(path):
            return "file"
        on_disk = None if path in files else super().kind(path)
        return on_disk or ("folder" if any(name.startswith(prefix) and files[name] for name in files) else None)

    def state(self, path: str) -> str:
        return fingerprint(self.file_state(path)) if self._hides_disk(path) else super().state(path)

    def file_state(self, path: str) -> FileState | None:
        if path not in self.files:
            return super().file_state(path)
        return file.state if (file := self.files[path]) else None

    def identity(self, path: str) -> tuple[int, ...] | None:
        return None if path in self.files else super().identity(path)

    def obstacle_to_writing(self, path: str) -> str | None:
        if file := self.files.get(path):
            return f"`{path}` {reason}" if (reason := read_only(file.mode)) else None
        if self.kind(path) == "folder":
            return f"`{path}` is a folder, not a file."
        if in_the_way := next((each for each in folders_above(path) if self.kind(each) == "file"), None):
            return f"`{path}` cannot be written: `{in_the_way}` is a file, not a folder."
        return None if path in self.files else super().obstacle_to_writing(path)

    def load(self, path: str) -> File | None:
        file = self.files[path] if path in self.files else super().load(path)
        self.own.seen.setdefault(path, file.state.hash if file else ABSENT)
        return file

    def _data(self, path: str) -> bytes:
        if not self._hides_disk(path):
            data = super()._data(path)
        elif file := self.files.get(path):
            data = file.data
        else:
            raise no_such_file(path)
        self.own.seen.setdefault(path, hashlib.sha256(data).hexdigest())
        return data

    def put(self, path: str, file: File | None, *, source: str | None = None, folder: str | None = None) -> None:
        own = self.own
        if first := own.changes.get(path):
            before, source, folder = first.before, source or first.source, folder or first.folder
        elif path not in self.files and self.rules.judge_resolved(path, Access.WRITE, None).refusal == "denied":
            before = None  # Such a change is never applied, and the bytes of a denied file must not be stored.
        else:
            old = self.load(path)
            before = old.state if old else None
            now = fingerprint(before)
            if own.seen[path] != (before.hash if before else ABSENT) or self.expected.get(path, now) != now:
                raise TargetChanged(f"`{path}` changed just before it was to be written.")
            self._keep(old)
        if file and before is None:
            folder = next((each for each in folders_above(path) if self._is_new_folder(each)), None)
        self._keep(file)
        own.files[path] = file
        after = file.state if file else None
        own.changes[path] = PathChange(path=path, before=before, after=after, source=source, folder=folder)
        if len(own.changes) > MAX_CHANGED_FILES:
            raise ToolError(f"One step may change at most {MAX_CHANGED_FILES:,} files.")

    def _is_new_folder(self, path: str) -> bool:
        return path in self.files or super().kind(path) != "folder"

    def _keep(self, file: File | None) -> None:
        if file and file.state.hash not in self.own.contents:
            self.own.contents[file.state.hash] = file.data
            self.own.size += len(file.data)
            if self.own.size > MAX_DRAFT_BYTES:
                raise too_much_changed()


def size_of(files: Mapping[str, File | None]) -> int:
    return sum(len(file.data) for file in files.values() if file)


def too_much_changed() -> ToolError:
    return ToolError(f"The changed files come to more than {MAX_DRAFT_BYTES // 1_000_000} MB, too much to keep.")
