"""A file is written by putting a new one in its place. This is what the new one must take over from the old."""

import errno
import os
import stat

# The kernel keeps these itself. They describe the old content, or come from the folder.
_SYSTEM_PREFIX = "security."


def obstacle(folder: int, name: str) -> str | None:
    """Why the file cannot be replaced without losing something, as the rest of a sentence that begins with its name."""
    try:
        found = os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(found.st_mode):
        return "is a folder, not a file."
    if not stat.S_ISREG(found.st_mode):
        return "is not an ordinary file. Choose another path."
    if reason := read_only(found.st_mode, may_write=os.access(name, os.W_OK, dir_fd=folder, effective_ids=True)):
        return reason
    return loss_by_replacing(found, folder)


def loss_by_replacing(found: os.stat_result, folder: int) -> str | None:
    """The part of `obstacle` that holds even for a command, which may well have made a read-only file writable."""
    if found.st_nlink > 1:
        return "has another hard link, which would be left with the old text. Replace it with a copy of itself first."
    groups = (os.getegid(), *os.getgroups(), os.fstat(folder).st_gid)
    if os.geteuid() != 0 and (found.st_uid != os.geteuid() or found.st_gid not in groups):
        return (
            "belongs to another user or group, and would lose its owner. Give it to the user that runs agentui first."
        )
    return None


def read_only(mode: int, *, may_write: bool = True) -> str | None:
    # The system lets root write to any file, so the mode is looked at too.
    if mode & stat.S_IWUSR and may_write:
        return None
    return f"is read-only for agentui (mode {stat.S_IMODE(mode):04o}). Make it writable first."


def copy_attributes(old: int, new: int) -> None:
    """Copy the owner, group, mode and extended attributes (on Linux, with the access list). Raises OSError."""
    found, made = os.fstat(old), os.fstat(new)
    if (found.st_uid, found.st_gid) != (made.st_uid, made.st_gid):
        os.fchown(new, found.st_uid, found.st_gid)
    # The new file may have inherited an access control list that the old one did not have.
    for name in _extended_attributes(new):
        os.removexattr(new, name)
    for name in _extended_attributes(old):
        os.setxattr(new, name, os.getxattr(old, name))
    os.fchmod(new, stat.S_IMODE(found.st_mode))


def _extended_attributes(handle: int) -> list[str]:
    try:
        names = os.listxattr(handle) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    return [name for name in names if not name.startswith(_SYSTEM_PREFIX)]
