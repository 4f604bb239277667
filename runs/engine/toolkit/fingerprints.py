"""Hashes of files. They are cached while a file is untouched, because a plan's files are compared many times."""

import hashlib
import os
import time
from io import BufferedReader

# Without O_NONBLOCK, opening a named pipe would wait for ever.
TO_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_fingerprints: dict[tuple[int, ...], str] = {}


def _identity(found: os.stat_result) -> tuple[int, ...]:
    return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def remembered(folder: int, name: str) -> str | None:
    try:
        # Opened, because a network file system may answer a plain `stat` from its cache.
        handle = os.open(name, TO_READ, dir_fd=folder)
    except OSError:
        return None
    try:
        return _fingerprints.get(_identity(os.fstat(handle)))
    finally:
        os.close(handle)


def lasting_identity(file: BufferedReader) -> tuple[int, ...] | None:
    """A key under which something about the file's content can be remembered.

    A file can change again within one tick of the file system's clock, so a fresh one has no such key.
    """
    found = os.fstat(file.fileno())
    return _identity(found) if time.time() - found.st_ctime > 2 else None


def fingerprint_of(file: BufferedReader) -> str:
    key = lasting_identity(file)
    if key is None:
        return hashlib.file_digest(file, "sha256").hexdigest()
    fingerprint = _fingerprints.get(key) or hashlib.file_digest(file, "sha256").hexdigest()
    if len(_fingerprints) > 10_000:
        _fingerprints.clear()
    _fingerprints[key] = fingerprint
    return fingerprint
