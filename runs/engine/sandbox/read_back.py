"""Putting what a command did to the copy into the draft."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from runs.engine.policy.patterns import Patterns
from runs.engine.policy.schema import Policy
from runs.engine.sandbox.command import MB
from runs.engine.sandbox.listing import Stamp, folder_of, folders_to, named_folder
from runs.engine.sandbox.working_copy import Placed, WorkingCopy
from runs.engine.text import is_document, repair
from runs.engine.toolkit import git
from runs.engine.toolkit.attributes import loss_by_replacing
from runs.engine.toolkit.changes import LINK_MODE, PERMISSIONS, File
from runs.engine.toolkit.draft import MAX_CHANGED_FILES, MAX_DRAFT_BYTES, Draft, size_of, too_much_changed
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.text_files import text_over_document
from runs.engine.toolkit.workspace import MAX_KEPT_BYTES, TargetChanged
from runs.engine.values import shorten

_MOST_DROPPED_NAMES = 200
_ADVICE = "If they need not be kept, write them to /tmp, or have git ignore them."


def read_back(copy: WorkingCopy, draft: Draft, policy: Policy) -> None:
    """Raises ToolError if the changes cannot be kept, and TargetChanged if they rest on a file that has moved on."""
    try:
        files, folders = copy.scan()
        touched = {path for path, stamp in files.items() if path not in copy.placed or copy.placed[path].stamp != stamp}
        touched |= copy.placed.keys() - files.keys()
        dropped = _dropped(touched, files, copy, draft, policy)
        _keep(sorted(touched - dropped), files, folders, copy, draft)
    except OSError as error:
        copy.clear()
        raise ToolError(f"The command's changes could not be read: {error.strerror}.") from None
    # A change set holds only files, so a new folder with none in it lasts only for the draft's later commands.
    filled = {above for folder in {folder_of(path) for path in files} for above in (folder, *folders_to(folder))}
    empty = folders - filled
    in_use = copy.folders | {above for path in touched - dropped for above in folders_to(path)}
    draft.dropped.extend(_summed_up({*dropped, *(f"{each}/" for each in empty - copy.folders)}, in_use))
    copy.left_empty = empty


def _dropped(touched: set[str], files: dict[str, Stamp], copy: WorkingCopy, draft: Draft, policy: Policy) -> set[str]:
    scratch, read_only = Patterns(policy.paths.scratch), tuple(f"{each}/" for each in copy.read_only)
    dropped = {path for path in touched if scratch.match(path) or path.startswith(read_only)}
    dropped |= {path for path in touched & files.keys() if not _is_file(files[path]) and path not in copy.placed}
    # The rules are the workspace's own, so a command cannot hide a change by adding to .gitignore.
    ignored = git.ignored(draft.rules.root, touched - dropped - copy.placed.keys())
    return dropped | (ignored - set(_in_named_folders(ignored, draft.rules.root, policy.paths.write)))


def _is_file(stamp: Stamp) -> bool:
    return stat.S_ISREG(stamp.mode) or stat.S_ISLNK(stamp.mode)


def _in_named_folders(ignored: set[str], root: Path, patterns: list[str]) -> Iterator[str]:
    """The ignored paths that count all the same. `src/**` names the folder of `src/a.gen`, not of `src/build/a.o`."""
    allowed = Patterns(each for each in patterns if named_folder(each) or each.startswith("!"))
    named = {path: folder for path in ignored if (folder := named_folder(allowed.match(path) or ""))}
    closed = git.ignored(root, {f"{each}/" for path, folder in named.items() for each in (folder, folder_of(path))})
    return (path for path, folder in named.items() if f"{folder}/" in closed or f"{folder_of(path)}/" not in closed)


def _keep(paths: list[str], files: dict[str, Stamp], folders: set[str], copy: WorkingCopy, draft: Draft) -> None:
    after: dict[str, File | None] = {}
    before: dict[str, File | None] = {}
    size = size_of(draft.files)
    for path in paths:
        _require_usable_name(path)
        stamp = files.get(path)
        new = _load(copy.files / path, path, stamp) if stamp and _is_file(stamp) else None
        old = _as_the_command_saw_it(path, copy.placed.get(path), draft)
        if old and new and not (old.is_link or new.is_link) and new.mode == old.mode & PERMISSIONS:
            new = File(new.data, old.mode)
        if new != old:
            if old and new and is_document(old.data) and not (new.is_link or is_document(new.data)):
                raise ToolError(f"The command wrote over a document. {text_over_document(path)}")
            if old and new and not old.is_link and path not in draft.files:
                _require_replaceable(path, draft)
            before[path], after[path] = old, new
            size += sum(len(file.data) for file in (old, new) if file)
        if size > MAX_DRAFT_BYTES:
            raise too_much_changed()
        if len(after) > MAX_CHANGED_FILES:
            raise ToolError(f"The command changed more than {MAX_CHANGED_FILES:,} files. {_ADVICE}")
    # Deletions come first, since a file can take the place of a folder, or a folder that of a file.
    gone: dict[tuple[bytes, bool], list[str]] = {}
    for path, old in before.items():
        if old and after[path] is None:
            removed = [each for each in folders_to(path) if each not in folders]
            draft.put(path, None, folder=removed[-1] if removed else None)
            gone.setdefault((old.data, old.is_link), []).append(path)
    by_inode = {copy.placed[path].stamp.inode: path for same in gone.values() for path in same if path in copy.placed}
    for path, new in after.items():
        if new:
            same = gone.get((new.data, new.is_link), []) if before[path] is None else []
            draft.put(path, new, source=_moved_from(same, by_inode.get(files[path].inode)))
            copy.placed[path] = Placed(new, files[path])


def _moved_from(same: list[str], with_its_inode: str | None) -> str | None:
    """Take from the deleted files that had a new file's content the one that it most likely was."""
    if not same:
        return None
    return same.pop(same.index(with_its_inode) if with_its_inode in same else 0)


def _require_usable_name(path: str) -> None:
    if "\\" in path or repair(path) != path:
        raise ToolError(
            f"The command changed `{shorten(path, 120)}`, whose name has a backslash or is not Unicode. "
            "Such a change cannot be recorded."
        )


def _require_replaceable(path: str, draft: Draft) -> None:
    with suppress(OSError), draft.parent(path) as folder:
        if reason := loss_by_replacing(os.lstat(path.rpartition("/")[2], dir_fd=folder), folder):
            raise ToolError(f"The command changed `{path}`, but that file {reason}")


def _load(file: Path, path: str, stamp: Stamp) -> File:
    if stat.S_ISLNK(stamp.mode):
        return File(os.readlink(os.fsencode(file)), LINK_MODE, is_link=True)  # noqa: PTH115
    if stamp.size > MAX_KEPT_BYTES:
        raise ToolError(f"The command wrote `{path}`, and files over {MAX_KEPT_BYTES // MB} MB are not kept. {_ADVICE}")
    if not stamp.mode & stat.S_IRUSR:
        file.chmod(0o600)
    return File(file.read_bytes(), stat.S_IMODE(stamp.mode))


def _as_the_command_saw_it(path: str, placed: Placed | None, draft: Draft) -> File | None:
    """The draft's file, provided that it is still the one that was copied."""
    if placed and isinstance(placed.source, File):
        return placed.source
    if placed:
        old = draft.load(path)
        if _real_stamp(path, draft) != placed.source:
            raise TargetChanged(f"`{path}` changed while the command ran.")
        return old
    status = None if path in draft.files else _real_status(path, draft)
    if not draft.files.get(path) and (status is None or stat.S_ISDIR(status.st_mode)):
        return None
    # The file's bytes would go into the change set, and so into its diff.
    if draft.rules.judge_resolved(path, Access.READ, status).refusal:
        raise ToolError(f"The command wrote `{path}`, which would replace a file that plans may not read.")
    if status and not git.ignored(draft.rules.root, [path]):
        raise TargetChanged(f"`{path}` was made by someone else while the command ran, or cannot be read.")
    return draft.load(path)


def _real_status(path: str, draft: Draft) -> os.stat_result | None:
    try:
        with draft.parent(path) as folder:
            return os.lstat(path.rpartition("/")[2], dir_fd=folder)
    except OSError:
        return None


def _real_stamp(path: str, draft: Draft) -> Stamp | None:
    return Stamp.of(status) if (status := _real_status(path, draft)) else None


def _summed_up(dropped: Collection[str], folders_in_use: set[str]) -> list[str]:
    """The dropped paths, with a new folder that holds nothing else named once."""
    names = set()
    for path in dropped:
        new_folders = [each for each in folders_to(path) if each not in folders_in_use]
        names.add(f"{new_folders[-1]}/" if new_folders else path)
    listed = sorted(map(repair, names))
    if (more := len(listed) - _MOST_DROPPED_NAMES) > 0:
        return [*listed[:_MOST_DROPPED_NAMES], f"… and {more:,} more"]
    return listed
