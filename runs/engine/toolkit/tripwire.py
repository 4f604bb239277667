"""Knowing that many files are untouched without opening each. Linux tells of a change before the change returns.

It does not tell of a write through a memory map, so silence is not enough before a side effect or a last step.
"""

import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil
from inotify_simple import INotify, flags, masks

FEWEST_FILES = 32  # fewer are quicker to open
# On a network or FUSE file system, others can make changes that this machine never hears of.
_LOCAL = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}
_CHANGES = flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB | flags.CREATE | flags.DELETE | masks.MOVE
_MASK = _CHANGES | flags.DONT_FOLLOW


class Tripwire:
    """Where it cannot work, it is never quiet."""

    def __init__(self) -> None:
        self._kernel: INotify | None = None
        self._names: set[str] = set()
        self._can_work, self._is_quiet = sys.platform == "linux", False

    def set(self, root: Path, paths: Collection[str]) -> None:
        """Before the files are compared, so that a change in between trips it."""
        self._is_quiet = False
        if len(paths) >= FEWEST_FILES and self._can_work:
            with suppress(OSError):  # such as at the system's limit of watches
                if _is_local(root):
                    self._listen(root, paths)
                    self._is_quiet = True
            if not self._is_quiet:
                self._can_work = False
                self.close()

    def _listen(self, root: Path, paths: Collection[str]) -> None:
        self._kernel = self._kernel or INotify()
        self._kernel.read(timeout=0)
        # Folders from the top down, for files that are made or replaced; and each file, for its other hard links.
        parents = (root / parent for parent in {path.rpartition("/")[0] for path in paths})
        folders = sorted({str(folder) for parent in parents for folder in (parent, *parent.parents)})
        watched = [*folders, *(f"{root}/{path}" for path in paths)]
        self._names = {"", *(each.rpartition("/")[2] for each in watched)}
        for each in watched:
            with suppress(FileNotFoundError, NotADirectoryError):
                self._kernel.add_watch(each, _MASK)

    def is_quiet(self) -> bool:
        """Whether none of the files can have changed since it was set."""
        if self._kernel and any(event.name in self._names for event in self._kernel.read(timeout=0)):
            self._is_quiet = False
        return self._is_quiet

    def close(self) -> None:
        if self._kernel:
            self._kernel.close()
        self._kernel, self._is_quiet = None, False


def _is_local(root: Path) -> bool:
    """The file system that holds the root, and all that are mounted inside it."""
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    holding = next((kinds[folder] for folder in (root, *root.parents) if folder in kinds), None)
    return {holding, *(kind for mount, kind in kinds.items() if root in mount.parents)} <= _LOCAL
