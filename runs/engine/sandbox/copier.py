"""Copying files without following any link. `cp` cannot do that for the folders on the way.

This file is also run by itself, to share a large copy among processors. It imports little, so that it starts at once.
"""

import errno
import marshal
import os
import stat
import sys

PERMISSIONS = 0o777  # a copy does not get the set-id and sticky bits
NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_TO_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# The file has been removed or replaced since it was listed, or agentui may not read it.
_LEFT_OUT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.EINVAL)

Status = tuple[int, int, int, int, int]  # a file's inode, mode, size, and times of modification and change
Files = dict[str, Status]  # those of one folder, by their paths


def status_of(found: os.stat_result) -> Status:
    return found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def copy_siblings(root: str, top: str, owner: int | None, files: Files) -> Files:
    """Copy files from below `root` to the same folder below `top`, which exists. Returns the status of each copy."""
    folder, copies = next(iter(files)).rpartition("/")[0], {}
    into, origin = os.open(f"{top}/{folder}", _FOLDER), None
    try:
        origin = _open_folder(root, folder)
        for path, listed in files.items():
            if copy := _copy(path.rpartition("/")[2], listed, origin, into, owner):
                copies[path] = copy
    except OSError as error:
        if origin is not None or error.errno not in _LEFT_OUT:
            raise
    finally:
        os.close(into)
        if origin is not None:
            os.close(origin)
    return copies


def _open_folder(root: str, folder: str) -> int:
    handle = os.open(root, _FOLDER)
    for name in filter(None, folder.split("/")):
        try:
            inner = os.open(name, _FOLDER, dir_fd=handle)
        finally:
            os.close(handle)
        handle = inner
    return handle


def _copy(name: str, listed: Status, origin: int, into: int, owner: int | None) -> Status | None:
    _, mode, left, modified, _ = listed
    try:
        source = os.readlink(name, dir_fd=origin) if stat.S_ISLNK(mode) else os.open(name, _TO_READ, dir_fd=origin)
    except OSError as error:
        if error.errno in _LEFT_OUT:
            return None
        raise
    if isinstance(source, str):
        return make_link(source, name, into)
    try:
        copy = os.open(name, NEW_FILE, 0o600, dir_fd=into)
        try:
            while left > 0 and (sent := os.sendfile(copy, source, None, left)):
                left -= sent
            os.utime(copy, ns=(modified, modified))  # for `make`
            return finish(copy, mode, owner)
        finally:
            os.close(copy)
    finally:
        os.close(source)


def make_link(target: str, name: str, into: int) -> Status:
    os.symlink(target, name, dir_fd=into)
    return status_of(os.lstat(name, dir_fd=into))


def finish(copy: int, mode: int, owner: int | None) -> Status:
    if owner is not None:
        os.fchown(copy, owner, owner)
    os.fchmod(copy, mode & PERMISSIONS)
    return status_of(os.fstat(copy))


def _serve() -> None:
    root, top, owner, folders = marshal.loads(sys.stdin.buffer.read())
    try:
        sys.stdout.buffer.write(marshal.dumps([copy_siblings(root, top, owner, files) for files in folders]))
    except OSError as error:
        sys.exit(error.errno)


if __name__ == "__main__":
    _serve()
