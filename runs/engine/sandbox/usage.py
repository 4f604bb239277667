"""Measuring what the processes of a sandbox use."""

import os
import re
import stat
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path

_BLOCK = 4_096  # even an empty file counts as this much
_HELD = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap|VmPTE):\s*(\d+)", re.MULTILINE)
_OWN_SHARE = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s*(\d+)", re.MULTILINE)
_THREADS = re.compile(rb"^Threads:\s*(\d+)", re.MULTILINE)
_COUNTING_SECONDS = 0.025  # at a time, so that memory is still measured often


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except (FileNotFoundError, ProcessLookupError):  # it has just ended
        return []


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()
    except OSError:
        return b""


def _bytes_in(text: bytes, lines: re.Pattern[bytes]) -> int:
    return 1_024 * sum(map(int, lines.findall(text)))


def processes_in(proc: str) -> list[str]:
    """Raises PermissionError if the sandbox cannot be looked into, so that no command runs unwatched."""
    try:
        names = _names_in(proc)
    except PermissionError:  # the kernel also says so of a process that ends at this very moment, but only once
        names = _names_in(proc)
    return [f"{proc}/{name}" for name in names if name.isdigit()]


class Processes:
    """The processes of a sandbox at one moment."""

    def __init__(self, proc: str) -> None:
        self._status = dict(map(_live_status, processes_in(proc)))

    @property
    def threads(self) -> int:
        """Without the sandbox's first process, which is not the command's."""
        return sum(int(count) for status in self._status.values() for count in _THREADS.findall(status)) - 1

    def use_more_memory_than(self, most: int) -> bool:
        held = {folder: _bytes_in(status, _HELD) for folder, status in self._status.items()}
        if sum(held.values()) <= most:
            return False
        # Forked processes share pages, which that sum counts several times. The exact figure is slower to get.
        shares = (_bytes_in(_read(f"{folder}/smaps_rollup"), _OWN_SHARE) or _held_now(folder) for folder in held)
        return sum(shares) > most


def _held_now(folder: str) -> int:
    return _bytes_in(_read(f"{folder}/status"), _HELD)


def _live_status(folder: str) -> tuple[str, bytes]:
    """A process whose first thread has ended shows its memory only through one of its other threads."""
    status = _read(f"{folder}/status")
    if status and not _HELD.search(status):
        for thread in _names_in(f"{folder}/task"):
            if _HELD.search(of_thread := _read(f"{folder}/task/{thread}/status")):
                return f"{folder}/task/{thread}", of_thread
    return folder, status


def size_on_disk(size: int) -> int:
    return max(-(-size // _BLOCK), 1) * _BLOCK


class Disk:
    """How much a command has added to its folder.

    Counting a large folder is slow. So it is counted a piece at a time, once a second, and without a pause when the
    disk's free space has dropped by more than the limit, which other programs can cause too.
    """

    def __init__(self, folder: Path, proc: str, size_before: int, most: int) -> None:
        self._folder, self._proc, self._size_before, self._most = folder, proc, size_before, most
        self._most_free = self._free()
        self._sizes: Generator[int, None, None] | None = None
        self._total, self._has_gaps = 0, False
        self._next_count = time.monotonic() + 1

    def is_over_limit(self, *, at_end: bool = False) -> bool:
        now, free = time.monotonic(), self._free()
        self._most_free = max(self._most_free, free)
        has_dropped = self._most_free - free > self._most
        if at_end:
            self.close()
        if self._sizes is None and (has_dropped or (now >= self._next_count and not at_end)):
            self._sizes, self._total, self._has_gaps = self._count(), -self._size_before, False
        for size in self._sizes or ():
            self._total += size
            if self._total > self._most:
                return True
            if not at_end and time.monotonic() > now + _COUNTING_SECONDS:
                return False
        if self._sizes:
            self._sizes, self._next_count = None, now + 1
        # What is in a folder that cannot be read shows only in the free space.
        return has_dropped and self._has_gaps

    def close(self) -> None:
        if self._sizes:
            self._sizes.close()
        self._sizes = None

    def _free(self) -> int:
        found = os.statvfs(self._folder)
        return found.f_bfree * found.f_frsize + found.f_ffree * _BLOCK

    def _count(self) -> Generator[int, None, None]:
        folders = [str(self._folder)]
        while folders:
            try:
                with os.scandir(folders.pop()) as entries:
                    for entry in entries:
                        with suppress(FileNotFoundError):
                            found = entry.stat(follow_symlinks=False)
                            is_folder = stat.S_ISDIR(found.st_mode)
                            folders += [entry.path] * is_folder
                            yield _BLOCK if is_folder else size_on_disk(found.st_size)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                self._has_gaps = True
        yield from self._deleted_but_open()

    def _deleted_but_open(self) -> Iterator[int]:
        seen = set()
        for process in processes_in(self._proc):
            try:
                handles = _names_in(f"{process}/fd")
            except PermissionError:
                handles, self._has_gaps = [], True
            for handle in handles:
                with suppress(OSError):
                    found = os.stat(f"{process}/fd/{handle}")  # noqa: PTH116
                    is_deleted = stat.S_ISREG(found.st_mode) and not found.st_nlink
                    yield found.st_blocks * 512 if is_deleted and (found.st_dev, found.st_ino) not in seen else 0
                    seen.add((found.st_dev, found.st_ino))
