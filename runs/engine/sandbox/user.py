"""Whom a command runs as.

Root's user id is powerful even with no capabilities: it owns the system's files and devices, and the kernel does not
limit its processes. So when agentui runs as root, a command runs as `nobody`, and the copy belongs to `nobody`.
"""

import os
from pathlib import Path

NOBODY = 65_534


def is_root() -> bool:
    return os.geteuid() == 0


def command_ids() -> tuple[int, int]:
    return (NOBODY, NOBODY) if is_root() else (os.getuid(), os.getgid())


def other_owner() -> int | None:
    """The user and group to give the command's files to, or None if they stay agentui's."""
    return NOBODY if is_root() else None


def hand_over(file: int | str | Path) -> None:
    """Make an open file, or the entry at a path, the command's own."""
    if is_root():
        os.chown(file, NOBODY, NOBODY, follow_symlinks=isinstance(file, int))


def make_folder(path: str | Path) -> None:
    os.mkdir(path, 0o755)  # noqa: PTH102  (there can be thousands, and a Path is slow to make)
    hand_over(path)
