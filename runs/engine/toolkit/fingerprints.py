"""Hashes of files. They are cached while a file is untouched, because a plan's files are compared many times."""

import hashlib
import os
import time
from io import BufferedReader

# Without O_NONBLOCK, opening a named pipe would wait for ever.
TO_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
CLOCK_TICK = 2  # file systems keep time in steps of up to this many seconds
_fingerprints: dict[tuple[int, ...], str] = {}


def lasting_identity(file: BufferedReader) -> tuple[int, ...] | None:
    """A key under which something about the file's content can be remembered.

    A file can change again within one tick of the file system's clock, so a fresh one has no such key.
    """
    found = os.fstat(file.fileno())
    identity = found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return identity if time.time() - found.st_ctime > CLOCK_TICK else None


def fingerprint_of(file: BufferedReader) -> str:
    key = lasting_identity(file)
    fingerprint = _fingerprints.get(key or ()) or hashlib.file_digest(file, "sha256").hexdigest()
    if len(_fingerprints) > 10_000:
        _fingerprints.clear()
    if key:
        _fingerprints[key] = fingerprint
    return fingerprint
