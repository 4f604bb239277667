"""Going through the files of a workspace: those that git does not ignore, less those that plans may not read."""

import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from runs.engine.policy.patterns import Patterns
from runs.engine.text import repair
from runs.engine.toolkit import git
from runs.engine.toolkit.changes import File
from runs.engine.toolkit.fingerprints import TO_READ
from runs.engine.toolkit.links import files_below
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.workspace import MAX_FILE_BYTES, MissingFile, Workspace

# The folders that a glob spells out before its first wildcard.
_LEADING_FOLDERS = re.compile(r"/?([^*?\[\\]+?)(?:/[^/]*[*?\[\\].*|/?)")


@dataclass(frozen=True)
class FileEntry:
    path: str
    size: int
    resolved: str  # differs from `path` for a symbolic link


def walk(
    workspace: Workspace, given: str = ".", glob: str | None = None, on_missed: Callable[[str], None] = lambda _: None
) -> Iterator[FileEntry]:
    """The files below a folder, shallow ones first. Links to folders are not followed.

    An ignored folder is gone through only if `given` names it, or `glob` starts with it. `on_missed` is called for
    each file that plans may read, but whose name no plan can hold: one that is not Unicode, or has a backslash.
    """
    start = workspace.resolve(given, Access.LIST)
    if workspace.kind(start) != "folder":
        raise MissingFile(f"There is no folder `{start}` in the workspace.")
    paths = _matching(workspace, start, glob.removeprefix("./")) if glob else _paths(workspace, start)
    by_folder, drafted = defaultdict(set), dict(workspace.files)
    for path in paths:
        by_folder[_folder_of(path)].add(path)
    for folder in sorted(by_folder, key=lambda folder: (folder.count("/"), folder.split("/"))):
        for entry in _entries(workspace, sorted(by_folder[folder]), drafted):
            if "\\" in entry.path or repair(entry.path) != entry.path:
                on_missed(entry.path)
            else:
                yield entry


def contents(workspace: Workspace, entries: Iterable[FileEntry]) -> Iterator[tuple[FileEntry, bytes | None]]:
    """Each entry of a walk with its bytes, or with None if it is too large or cannot be read."""
    drafted = dict(workspace.files)
    for _, group in groupby(entries, key=lambda entry: _folder_of(entry.resolved)):
        siblings = list(group)
        with _opened_folder(workspace, siblings[0].resolved) as folder:
            for entry in siblings:
                file = drafted.get(entry.resolved)
                yield entry, file.data if file else None if folder is None else _read(folder, entry)


@contextmanager
def _opened_folder(workspace: Workspace, path: str) -> Iterator[int | None]:
    """The path's folder, or None if it cannot be opened. That is so for one which exists only in a draft."""
    with ExitStack() as stack:
        folder = None
        with suppress(OSError):
            folder = stack.enter_context(workspace.parent(path))
        yield folder


def _read(folder: int, entry: FileEntry) -> bytes | None:
    if entry.size > MAX_FILE_BYTES:
        return None
    try:
        handle = os.open(_name_of(entry.resolved), TO_READ, dir_fd=folder)
        try:
            return os.read(handle, entry.size)
        finally:
            os.close(handle)
    except OSError:
        return None


def _folder_of(path: str) -> str:
    return path[: path.rfind("/") + 1]


def _name_of(path: str) -> str:
    return path.rpartition("/")[2]


def _paths(workspace: Workspace, start: str) -> list[str]:
    """The paths below a folder that was asked for, which is therefore gone through even if git ignores it."""
    root, drafted = workspace.rules.root, workspace.files
    on_disk = _paths_on_disk(root, start) if (root / start).is_dir() else []
    added = {path for path in drafted if drafted[path] and (start == "." or path.startswith(f"{start}/"))}
    if added and (added := added.difference(on_disk)):
        ignored = git.ignored(root, [*added, f"{start}/"] if start != "." else added)
        return [*on_disk, *(added if f"{start}/" in ignored else added - ignored)]
    return on_disk


def _paths_on_disk(root: Path, start: str) -> list[str]:
    if not git.has_git():
        return list(files_below(root, start))
    names = git.unignored_files(root, root / start)
    if start == ".":
        return names
    # A folder also counts as ignored when all that is in it is, as with `vendor/*`.
    return [f"{start}/{name}" for name in names] or list(files_below(root, start))


def _named_folders(workspace: Workspace, start: str, glob: str) -> Iterator[str]:
    """The folders below `start` that a glob spells out."""
    named = _LEADING_FOLDERS.fullmatch(glob)
    for place in (named[1], f"{start}/{named[1]}") if named else ():
        verdict = workspace.rules.judge(place, Access.LIST)
        kind = None if verdict.refusal else workspace.kind(verdict.path)
        folder = posixpath.dirname(verdict.path) if kind == "file" else verdict.path
        if kind and folder and (start == "." or folder.startswith(f"{start}/")):
            yield folder


def _matching(workspace: Workspace, start: str, glob: str) -> list[str]:
    """People write a glob from the folder or from the workspace's root, so it is tried both ways."""
    wanted, base = Patterns([glob]), f"{start}/"
    paths = (path for folder in {start, *_named_folders(workspace, start, glob)} for path in _paths(workspace, folder))
    return [path for path in paths if wanted.match(path) or (start != "." and wanted.match(path.removeprefix(base)))]


def _entries(workspace: Workspace, siblings: list[str], drafted: Mapping[str, File | None]) -> Iterator[FileEntry]:
    with _opened_folder(workspace, siblings[0]) as folder:
        for path in siblings:
            if path in drafted:
                entry = _entry_by_name(workspace, path) if drafted[path] else None
            else:
                entry = None if folder is None else _entry_on_disk(workspace, folder, path)
            if entry:
                yield entry


def _entry_on_disk(workspace: Workspace, folder: int, path: str) -> FileEntry | None:
    try:
        found = os.stat(_name_of(path), dir_fd=folder, follow_symlinks=False)
    except OSError:
        return None  # what git tracks may since have been deleted
    if stat.S_ISLNK(found.st_mode):
        return _entry_by_name(workspace, path)
    if not stat.S_ISREG(found.st_mode) or workspace.rules.judge_resolved(path, Access.READ, found).refusal:
        return None
    return FileEntry(path, found.st_size, path)


def _entry_by_name(workspace: Workspace, path: str) -> FileEntry | None:
    verdict = workspace.rules.judge(path, Access.READ)
    if verdict.refusal:
        return None
    if verdict.path in workspace.files:
        file = workspace.files[verdict.path]
        return FileEntry(path, len(file.data), verdict.path) if file else None
    with suppress(OSError):
        found = (workspace.rules.root / verdict.path).stat()
        return FileEntry(path, found.st_size, verdict.path) if stat.S_ISREG(found.st_mode) else None
    return None
