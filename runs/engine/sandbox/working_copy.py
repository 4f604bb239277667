"""The files on which the commands of one draft work. Only what differs is written again for a later command."""

import os
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from runs.engine.sandbox.command import MB, Caller
from runs.engine.sandbox.copier import NEW_FILE, copy_files, finish, make_link
from runs.engine.sandbox.listing import Listing, Stamp, folders_to
from runs.engine.sandbox.private_folder import private_folder, remove, remove_abandoned
from runs.engine.sandbox.usage import size_on_disk
from runs.engine.sandbox.user import make_folder, other_owner
from runs.engine.toolkit.changes import File
from runs.engine.toolkit.errors import ToolError

_ROOM_TO_SPARE = 100 * MB


class Placed(NamedTuple):
    source: Stamp | File  # what it is a copy of
    stamp: Stamp  # of the copy, when it was that


@dataclass
class WorkingCopy:
    folder: Path  # all that a command can write lies in here
    placed: dict[str, Placed] = field(default_factory=dict)
    folders: set[str] = field(default_factory=set)
    left_empty: set[str] = field(default_factory=set)  # folders that a command made for later ones
    read_only: list[str] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def files(self) -> Path:
        """What the command sees as the workspace."""
        return self.folder / "files"

    @property
    def temporary(self) -> Path:
        """It holds what the command sees as /tmp and the like, and is emptied for each command."""
        return self.folder / "temporary"

    @property
    def size(self) -> int:
        return sum(size_on_disk(each.stamp.size) for each in self.placed.values()) + size_on_disk(0) * len(self.folders)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except OSError:
                self.clear()
                raise

    def clear(self) -> None:
        remove(self.files, self.temporary)
        self.placed.clear()
        self.folders.clear()

    def update(self, listing: Listing, root: Path, caller: Caller) -> None:
        """Make the copy hold just what is listed, whatever the last command left in it."""
        if self.temporary.exists():
            remove(self.temporary)
        self.temporary.mkdir()
        if not self.files.exists():
            make_folder(self.files)
        for_later = {each for each in self.left_empty if listing.files.keys().isdisjoint([each, *folders_to(each)])}
        wanted_folders = listing.folders | for_later | {above for each in for_later for above in folders_to(each)}
        present = self._keep_only(listing, wanted_folders)
        for folder in sorted(wanted_folders - present):
            make_folder(f"{self.files}/{folder}")
        self.folders, self.read_only = wanted_folders, listing.read_only
        missing = {path: source for path, source in listing.files.items() if path not in self.placed}
        real = {path: source for path, source in missing.items() if isinstance(source, Stamp)}
        self._require_room(sum(size_on_disk(each.size) for each in real.values()))
        made = copy_files(root, self.files, real, caller)
        made |= {path: _write(file, self.files / path) for path, file in missing.items() if isinstance(file, File)}
        self.placed |= {path: Placed(missing[path], stamp) for path, stamp in made.items()}
        self._let_clock_pass()

    def scan(self) -> tuple[dict[str, Stamp], set[str]]:
        """The files and folders that are there. Call it only while no command runs, since it goes by names."""
        files, folders, waiting, top = {}, set(), [""], str(self.files)
        self.files.chmod(0o755)
        while waiting:
            prefix = waiting.pop()
            with os.scandir(f"{top}/{prefix}") as entries:
                for entry in entries:
                    found = entry.stat(follow_symlinks=False)
                    if not stat.S_ISDIR(found.st_mode):
                        files[prefix + entry.name] = Stamp.of(found)
                        continue
                    if found.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                        Path(entry.path).chmod(0o755)
                    folders.add(prefix + entry.name)
                    waiting.append(f"{prefix}{entry.name}/")
        return files, folders

    def _keep_only(self, listing: Listing, wanted_folders: set[str]) -> set[str]:
        """Remove all that is unwanted or out of date. Returns the folders that stay."""
        files, folders = self.scan()
        self.placed = {
            path: placed
            for path, placed in self.placed.items()
            if placed.stamp == files.get(path) and placed.source == listing.files.get(path)
        }
        for path in files.keys() - self.placed.keys():
            (self.files / path).unlink()
        for folder in sorted(folders - wanted_folders, reverse=True):
            (self.files / folder).rmdir()
        return folders & wanted_folders

    def _require_room(self, size: int) -> None:
        found = os.statvfs(self.folder)
        if size + _ROOM_TO_SPARE > found.f_bavail * found.f_frsize:
            raise ToolError(
                f"A command works on a copy of the workspace's files ({size // MB:,} MB), and `{self.folder.parent}` "
                "has too little room for it. Make room, have git ignore large files, or set TMPDIR and restart."
            )

    def _let_clock_pass(self) -> None:
        """Wait until a change to a file is sure to get a later time than the copy's files have."""
        newest = max((each.stamp.changed for each in self.placed.values()), default=0)
        for _ in range(2_000):
            os.utime(self.temporary)
            if self.temporary.stat().st_ctime_ns > newest:
                return
            time.sleep(0.001)


@contextmanager
def working_copy() -> Iterator[WorkingCopy]:
    remove_abandoned()
    with private_folder() as folder:
        yield WorkingCopy(folder)


def _write(file: File, at: Path) -> Stamp:
    into = os.open(at.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if file.target is not None:
            return make_link(file.target, at.name, into)
        with os.fdopen(os.open(at.name, NEW_FILE, 0o600, dir_fd=into), "wb") as copy:
            copy.write(file.data)
            copy.flush()
            return finish(copy.fileno(), file.mode, other_owner())
    finally:
        os.close(into)
