"""Which of the draft's files a command gets a copy of, and which folders it is shown as they are."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from runs.engine.policy.patterns import Patterns
from runs.engine.policy.schema import Policy
from runs.engine.toolkit import git
from runs.engine.toolkit.changes import File
from runs.engine.toolkit.draft import Draft
from runs.engine.toolkit.paths import Access

_SPELT_OUT = re.compile(r"/?((?:[^*?\[\\/]+/)+)")  # the folders in front of a pattern's first wildcard


class Stamp(NamedTuple):
    """What changes whenever a file does."""

    inode: int
    mode: int
    size: int
    modified: int
    changed: int

    @classmethod
    def of(cls, found: os.stat_result) -> "Stamp":
        return cls(found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


@dataclass
class Listing:
    files: dict[str, Stamp | File] = field(default_factory=dict)  # a file of the workspace, or one of the draft's own
    folders: set[str] = field(default_factory=set)
    read_only: list[str] = field(default_factory=list)  # dependency folders, and those that `commands.read` names


def folder_of(path: str) -> str:
    return path[: max(path.rfind("/"), 0)]


def folders_to(path: str) -> Iterator[str]:
    """The folders that lead to a path, the innermost first."""
    while path := folder_of(path):
        yield path


def named_folder(pattern: str) -> str | None:
    """The folder that a pattern of `paths.write` spells out, such as `reports` for `reports/*.md`."""
    found = _SPELT_OUT.match(pattern)
    return found[1][:-1] if found and not pattern.startswith("!") else None


def is_venv(folder: str | Path) -> bool:
    return os.path.isfile(f"{folder}/pyvenv.cfg")  # noqa: PTH113  (Path's own can raise)


def list_workspace(draft: Draft, policy: Policy) -> Listing:
    return _Lister(draft, policy).listing()


class _Lister:
    def __init__(self, draft: Draft, policy: Policy) -> None:
        self._draft, self._policy, self._rules, self._root = draft, policy, draft.rules, draft.rules.root
        self._layer = dict(draft.files)
        self._changed_folders = {folder for path in self._layer for folder in folders_to(path)}
        self._scratch = Patterns(policy.paths.scratch)
        named = (os.path.normpath(self._root / os.path.expanduser(each)) for each in policy.commands.read)  # noqa: PTH111
        self._named = {each.removeprefix(f"{self._root}/") for each in named if each.startswith(f"{self._root}/")}
        self._read_only_top = cache(self._find_read_only_top)
        self._found = Listing()

    def listing(self) -> Listing:
        found, by_folder = self._found, defaultdict(list)
        for path in self._paths():
            by_folder[folder_of(path)].append(path)
        listed = {"", *by_folder, *(above for folder in by_folder for above in folders_to(folder))}
        unlisted = set(self._named)
        for folder in listed:
            if top := self._read_only_top(folder):
                unlisted.add(top)
            else:
                unlisted |= self._add_files(folder, by_folder.get(folder, [])) - listed
        for path, file in self._layer.items():
            if file and self._is_readable(path):
                found.files[path] = file
            else:
                found.files.pop(path, None)
        for folder in {folder_of(path) for path in found.files} - {""}:
            found.folders.update((folder, *folders_to(folder)))
        for folder in sorted(unlisted):
            self._add_unlisted(folder)
        return found

    def _paths(self) -> list[str]:
        if not git.has_git():
            return list(_files_and_links(self._root, "."))
        paths = git.unignored_files(self._root, self._root)
        # What plans may write into, they see whole, or a command that appends to a file there would replace it.
        named = {folder for each in self._policy.paths.write if (folder := named_folder(each))}
        present = [f"{folder}/" for folder in named if _is_real_folder(self._root / folder)]
        whole = [each[:-1] for each in git.ignored(self._root, present)]
        # A dependency folder in which the draft has changes is copied, so that the command sees those.
        whole += filter(self._holds_dependencies, self._changed_folders)
        return [*paths, *(path for folder in whole for path in _files_and_links(self._root, folder))]

    def _holds_dependencies(self, folder: str) -> bool:
        return folder.rpartition("/")[2] == "node_modules" or folder in self._named or is_venv(f"{self._root}/{folder}")

    def _find_read_only_top(self, folder: str) -> str | None:
        """The folder that is shown read-only and is this one or holds it."""
        if not folder:
            return None
        if top := self._read_only_top(folder_of(folder)):
            return top
        return folder if folder not in self._changed_folders and self._holds_dependencies(folder) else None

    def _add_files(self, folder: str, paths: list[str]) -> set[str]:
        """Add those of a folder's files that plans may read. Returns its subfolders, and links to dependencies."""
        prefix, subfolders = f"{folder}/" if folder else "", set()
        with suppress(OSError), self._draft.parent(f"{prefix}name") as opened, os.scandir(opened) as scan:
            entries = {prefix + entry.name: entry for entry in scan}
            for path, entry in entries.items():
                if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and self._links_to_dependencies(path)):
                    subfolders.add(path)
            for path in paths:
                if path in entries and path not in subfolders:
                    with suppress(OSError):
                        status = entries[path].stat(follow_symlinks=False)
                        is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
                        if is_file and self._is_readable(path, status):
                            self._found.files[path] = Stamp.of(status)
        return subfolders

    def _links_to_dependencies(self, path: str) -> bool:
        """Whether a link leads outside, to what is plainly a dependency folder, or the policy names it."""
        real = Path(os.path.realpath(self._root / path))
        if real.is_relative_to(self._root) or self._root.is_relative_to(real) or not os.path.isdir(real):  # noqa: PTH112
            return False
        return path in self._named or is_venv(real) or real.name == Path(path).name == "node_modules"

    def _is_readable(self, path: str, status: os.stat_result | None = None) -> bool:
        return not self._rules.judge_resolved(path, Access.READ, status).refusal

    def _add_unlisted(self, folder: str) -> None:
        """A folder with no file to copy holds dependencies, or else is made empty, so that it can be written into."""
        found, above = self._found, list(folders_to(folder))
        is_replaced = any(each in found.files or each in self._layer for each in (folder, *above))
        if is_replaced or self._rules.judge_resolved(folder, Access.LIST, None).refusal:
            return
        if self._read_only_top(folder) == folder:
            if os.path.isdir(self._root / folder) and _is_real_folder((self._root / folder).parent):  # noqa: PTH112
                found.read_only.append(folder)
                found.folders.update((folder, *above))
        elif (
            (not above or above[0] in found.folders)
            and folder not in self._named
            and self._is_readable(f"{folder}/name")
            and not self._scratch.match(folder, or_folder=True)
        ):
            found.folders.add(folder)


def _files_and_links(root: Path, folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(root / folder):
        links = (name for name in folders if os.path.islink(f"{parent}/{name}"))  # noqa: PTH114
        prefix = Path(parent).relative_to(root).as_posix() + "/"
        yield from ((prefix + name).removeprefix("./") for name in (*files, *links))


def _is_real_folder(path: Path) -> bool:
    return os.path.isdir(path) and os.path.realpath(path) == str(path)  # noqa: PTH112
