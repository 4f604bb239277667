"""The Python and the Node that a project needs, where they are not the system's. They often lie in the home folder.

A workspace can hold any link, so a folder is shown only if it plainly is such an installation, and then only the
parts that the interpreter loads.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from runs.engine.sandbox.mounts import SYSTEM_PATH
from runs.engine.toolkit.links import MOST_LINKS


def python_parts(program: Path) -> list[Path]:
    real = Path(os.path.realpath(program))
    prefix = real.parent.parent
    if not (real.name.startswith(("python", "pypy")) and any(prefix.glob("lib*/py*/os.py"))):
        return []
    return [real, *_existing(prefix, "lib", "lib64", "include")]


def node_parts(program: Path) -> list[Path]:
    real = Path(os.path.realpath(program))
    if real.name != "node":
        return []
    return [real, *_existing(real.parent.parent, "bin/npm", "bin/npx", "bin/corepack", "lib/node_modules")]


def own_node() -> Path | None:
    """The `node` that agentui's own PATH leads to, unless it is the system's."""
    found = shutil.which("node")
    return Path(found) if found and found != shutil.which("node", path=SYSTEM_PATH) else None


def _existing(prefix: Path, *names: str) -> list[Path]:
    return [prefix / name for name in names if os.path.lexists(prefix / name)]


def links_on_the_way(path: Path) -> Iterator[tuple[Path, Path]]:
    """Each symbolic link that is followed to reach a path, with its target."""
    reached, ahead, followed = Path("/"), list(path.parts[1:]), 0
    while ahead and followed < MOST_LINKS:
        name = ahead.pop(0)
        step = reached.parent if name == ".." else reached / name
        if not os.path.islink(step):  # noqa: PTH114  (Path's own can raise)
            reached = step
            continue
        target, followed = step.readlink(), followed + 1
        yield step, target
        if target.is_absolute():
            reached = Path("/")
        ahead[:0] = target.parts[target.is_absolute() :]
