"""Applying a change set to the real workspace: all of it, or none."""

import hashlib
import posixpath
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from runs.engine.toolkit.changes import ChangeSet, Drafted, FileState, PathChange, fingerprint
from runs.engine.toolkit.disk import remove_temporary_files
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.workspace import TargetChanged, Workspace

_UNREADABLE = FileState(hash="unreadable", mode=0)


def moved_since(workspace: Workspace, changes: ChangeSet) -> list[str]:
    """The paths that are no longer as the changes found them."""
    return [change.path for change in changes.items if _state(workspace, change) != change.before]


def already_made(workspace: Workspace, changes: ChangeSet) -> ChangeSet:
    """The changes whose files are as they would leave them."""
    return _only(changes, {change.path for change in changes.items if _state(workspace, change) == change.after})


def apply(workspace: Workspace, drafted: Drafted, before_each: Callable[[], None]) -> ChangeSet:
    """Make the changes, and return those that were made.

    If one cannot be made, the others are taken back, and ToolError is raised. Only if taking them back fails too is a
    part of the set returned. `before_each` can raise to stop at once, leaving the rest to `complete`.
    """
    _require_contents(drafted)
    if moved := moved_since(workspace, drafted.changes):
        raise TargetChanged(f"`{moved[0]}` changed just before it was to be written.")
    made: list[PathChange] = []
    try:
        for change in _in_order(drafted.changes.items):
            before_each()
            _make(workspace, drafted, change)
            made.append(change)
    except ToolError:
        _tidy(workspace, [change])
        undone = _make_where_possible(workspace, drafted, [each.reversed() for each in made], before_each)
        if left := {each.path for each in made} - undone:
            return _only(drafted.changes, left)
        raise
    return drafted.changes


def complete(workspace: Workspace, drafted: Drafted, before_each: Callable[[], None]) -> ChangeSet:
    """Finish what a dead process began, and return the changes that now stand. There are none if it had made none.

    A file that is neither as it was before nor as it should be afterwards is left alone.
    """
    _require_contents(drafted)
    changes = drafted.changes
    states = {change.path: _state(workspace, change) for change in changes.items}
    done = {change.path for change in changes.items if states[change.path] == change.after}
    _tidy(workspace, changes.items)
    if done:
        remaining = [change for change in changes.items if states[change.path] == change.before]
        done |= _make_where_possible(workspace, drafted, remaining, before_each)
    return _only(changes, done)


def _require_contents(drafted: Drafted) -> None:
    for wanted in drafted.changes.hashes:
        if wanted not in drafted.contents or hashlib.sha256(drafted.contents[wanted]).hexdigest() != wanted:
            raise ToolError("A stored file is missing or damaged, so nothing was applied.")


def _state(workspace: Workspace, change: PathChange) -> FileState | None:
    try:
        return workspace.file_state(change.path)
    except ToolError:
        return _UNREADABLE


def _in_order(changes: Iterable[PathChange]) -> list[PathChange]:
    """Deletions come first, because a file may take the place of a folder, or a folder that of a file."""
    return sorted(changes, key=lambda change: change.after is not None)


def _make(workspace: Workspace, drafted: Drafted, change: PathChange) -> None:
    guarded = replace(workspace, expected={change.path: fingerprint(change.before)})
    guarded.put(change.path, drafted.file(change.after), folder=change.folder)


def _make_where_possible(
    workspace: Workspace, drafted: Drafted, changes: Iterable[PathChange], before_each: Callable[[], None]
) -> set[str]:
    made = set()
    for change in _in_order(changes):
        before_each()
        with suppress(ToolError):
            _make(workspace, drafted, change)
            made.add(change.path)
    return made


def _tidy(workspace: Workspace, changes: Iterable[PathChange]) -> None:
    """Remove the temporary files and empty folders that a change leaves if it is stopped half way."""
    for change in {(posixpath.dirname(each.path), each.folder): each for each in changes}.values():
        with suppress(OSError), workspace.parent(change.path) as folder:
            remove_temporary_files(folder)
        if change.folder:
            workspace.remove_empty_folders(change.path, up_to=change.folder)


def _only(changes: ChangeSet, paths: set[str]) -> ChangeSet:
    return changes.model_copy(update={"items": tuple(each for each in changes.items if each.path in paths)})
