"""Copying files without following any link. `cp` cannot do that for the folders on the way."""

import errno
import os
import stat
from collections.abc import Mapping
from itertools import groupby
from pathlib import Path

from runs.engine.sandbox.command import Caller
from runs.engine.sandbox.listing import Stamp, folder_of
from runs.engine.sandbox.user import other_owner
from runs.engine.toolkit.changes import PERMISSIONS
from runs.engine.toolkit.fingerprints import TO_READ

NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# The file has been removed or replaced since it was listed, or agentui may not read it.
_LEFT_OUT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.EINVAL)


def copy_files(root: Path, top: Path, files: Mapping[str, Stamp], caller: Caller) -> dict[str, Stamp]:
    """Copy files from below `root` to the same folders below `top`, which exist. Returns the stamp of each copy.

    A file that is gone, or cannot be read, is left out.
    """
    copies: dict[str, Stamp] = {}
    for folder, siblings in groupby(files, key=folder_of):
        caller.check()
        copies |= _copy_siblings(root, top, folder, {path: files[path] for path in siblings})
    return copies


def _copy_siblings(root: Path, top: Path, folder: str, files: Mapping[str, Stamp]) -> dict[str, Stamp]:
    copies, owner = {}, other_owner()
    into, origin = os.open(top / folder, _FOLDER), None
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


def _open_folder(root: Path, folder: str) -> int:
    handle = os.open(root, _FOLDER)
    for name in filter(None, folder.split("/")):
        try:
            inner = os.open(name, _FOLDER, dir_fd=handle)
        finally:
            os.close(handle)
        handle = inner
    return handle


def _copy(name: str, listed: Stamp, origin: int, into: int, owner: int | None) -> Stamp | None:
    _, mode, left, modified, _ = listed
    try:
        source = os.readlink(name, dir_fd=origin) if stat.S_ISLNK(mode) else os.open(name, TO_READ, dir_fd=origin)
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


def make_link(target: str, name: str, into: int) -> Stamp:
    os.symlink(target, name, dir_fd=into)
    return Stamp.of(os.lstat(name, dir_fd=into))


def finish(copy: int, mode: int, owner: int | None) -> Stamp:
    if owner is not None:
        os.fchown(copy, owner, owner)
    os.fchmod(copy, mode & PERMISSIONS)
    return Stamp.of(os.fstat(copy))
