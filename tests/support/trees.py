"""A folder's files as plain values, to make them and to compare them."""

import os
import stat
from pathlib import Path

from runs.engine.toolkit.changes import LINK_MODE, ChangeSet, Drafted, File, PathChange


def file(data, mode=0o644):
    return File(data if isinstance(data, bytes) else data.encode(), mode)


def link(target):
    return File(target.encode(), LINK_MODE, is_link=True)


def plant(root, files):
    root.mkdir(exist_ok=True)
    for name, each in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if each.is_link:
            path.symlink_to(each.target)
        else:
            path.write_bytes(each.data)
            path.chmod(each.mode)
    return root


def files_in(root):
    """Every file and link by its path, and None for each empty folder."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            name = str(path.relative_to(root))
            if path.is_symlink():
                found[name] = link(str(path.readlink()))
            elif path.is_file():
                found[name] = File(path.read_bytes(), stat.S_IMODE(path.stat().st_mode))
            elif not any(path.iterdir()):
                found[name] = None
    return found


def between(before, after, moved=None):
    """The changes from one set of files to another. `moved` gives the old path for a new one."""
    items = [
        PathChange(path=path, before=old and old.state, after=new and new.state, source=(moved or {}).get(path))
        for path in sorted(before | after)
        if (old := before.get(path)) != (new := after.get(path))
    ]
    contents = {each.state.hash: each.data for each in (*before.values(), *after.values())}
    return Drafted(ChangeSet(items=tuple(items)), contents)
