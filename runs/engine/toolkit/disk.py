"""Changing one entry of an open folder in one move: a crash leaves the old file or the new, never a part."""

import fcntl
import os
import re
import secrets
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from runs.engine.toolkit.attributes import copy_attributes
from runs.engine.toolkit.changes import File
from runs.engine.toolkit.fingerprints import TO_READ

_TEMPORARY = re.compile(r"\.agentui-[0-9a-f]{16}\.tmp")
# The umask can be read only by setting it, so that is done once, before there are other threads.
os.umask(_UMASK := os.umask(0o077))
NEW_FILE_MODE = 0o666 & ~_UMASK


def replace_entry(folder: int, name: str, file: File | None, check: Callable[[], None], *, lock: bool = True) -> None:
    """Put the file there, or with None remove what is there. `check` is called at the last moment, and may raise.

    Without `lock`, the caller must keep other writers away.
    """
    temporary = f".agentui-{secrets.token_hex(8)}.tmp"
    try:
        if file and file.is_link:
            os.symlink(file.data, temporary, dir_fd=folder)
        elif file:
            _write(folder, temporary, file, like=name)
        # Other runs write under the same lock, so neither overwrites what the other just wrote.
        if lock:
            with suppress(OSError):  # not every file system has locks
                fcntl.flock(folder, fcntl.LOCK_EX)
        check()
        if file:
            os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary, dir_fd=folder)
        raise
    # The file is changed by now, so a failure here must not be reported as "changed nothing".
    with suppress(OSError):
        os.fsync(folder)


def write_private(path: Path, data: bytes) -> None:
    """Write one of agentui's own files, whole or not at all, for its owner alone."""
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        replace_entry(folder, path.name, File(data, 0o600), lambda: None, lock=False)
    finally:
        os.close(folder)


def _write(folder: int, name: str, file: File, like: str) -> None:
    handle = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    with os.fdopen(handle, "wb") as new:
        with suppress(FileNotFoundError):
            if stat.S_ISREG(os.lstat(like, dir_fd=folder).st_mode):
                with os.fdopen(os.open(like, TO_READ, dir_fd=folder), "rb") as old:
                    copy_attributes(old.fileno(), handle)
        new.write(file.data)
        new.flush()
        os.fchmod(handle, file.mode)
        os.fsync(handle)


def remove_temporary_files(folder: int) -> None:
    """Remove what a process left behind when it died in the middle of a write."""
    for name in filter(_TEMPORARY.fullmatch, os.listdir(folder)):
        os.unlink(name, dir_fd=folder)
