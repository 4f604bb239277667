"""Following symbolic links, and finding the denied file that a hard link is a second name for."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from runs.engine.toolkit.fingerprints import CLOCK_TICK

MOST_LINKS = 40  # as in Linux


def followed(path: Path, target_of: Callable[[str], str | None]) -> Path | None:
    """Where an absolute path leads, or None if its links form a loop.

    This is `os.path.realpath`, except that the caller says where each link points, since a draft's are not on the disk.
    """
    real, remaining, links = "", str(path).split("/")[::-1], 0
    while remaining:
        name = remaining.pop()
        if name == "..":
            real = real.rpartition("/")[0]
        elif name in ("", "."):
            continue
        elif (target := target_of(f"{real}/{name}")) is None:
            real = f"{real}/{name}"
        elif (links := links + 1) > MOST_LINKS:
            return None
        else:
            real = "" if target.startswith("/") else real
            remaining += target.split("/")[::-1]
    return Path(real or "/")


def files_below(root: Path, folder: str = ".") -> Iterator[str]:
    """Every file's path from `root`. Links to folders are not followed."""
    for parent, _, names in os.walk(root / folder):
        prefix = Path(parent).relative_to(root).as_posix() + "/"
        yield from ((prefix + name).removeprefix("./") for name in names)


class DeniedFiles:
    """The files of a workspace that have a denied name, by their identity on the disk."""

    def __init__(self, root: Path, is_denied: Callable[[str], bool]) -> None:
        self._root, self._is_denied = root, is_denied
        self._identities: set[tuple[int, int]] = set()
        self._scanned_at = 0.0

    def include(self, file: os.stat_result) -> bool:
        # Giving a file a name, or taking one away, sets its ctime. So a scan that began later is still right about it.
        if file.st_ctime + CLOCK_TICK > self._scanned_at:
            began = time.time()
            self._identities = set(self._scan())
            self._scanned_at = began
        return (file.st_dev, file.st_ino) in self._identities

    def _scan(self) -> Iterator[tuple[int, int]]:
        for path in filter(self._is_denied, files_below(self._root)):
            with suppress(OSError):
                found = (self._root / path).lstat()
                yield found.st_dev, found.st_ino
