"""The files of a run's change set, with their diffs. The caller decides who may see them."""

import threading
from collections.abc import Iterator
from contextlib import suppress

from cachetools import LRUCache

from runs.engine.toolkit.changed_files import ChangedFile, FileChange, diff_of, file_changes, masked
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.toolkit.file_cache import MOST_CHARACTERS, weight
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.toolkit.scope import Scope
from runs.models import Run
from runs.state.stored_files import contents_of, kept_hashes

_REMOVED = "Its content has been removed from the record."
_UNREADABLE = "Its text is not shown, because the policy does not let plans read it."
_FILES_AT_ONCE = 50

# Only the comparing is remembered. The policy, the secrets and the store are asked each time, since they can change.
_diffs: LRUCache[FileChange, FileDiff] = LRUCache(MOST_CHARACTERS, weight)
_lock = threading.Lock()


def changed_files(run: Run, changes: ChangeSet, scope: Scope) -> list[ChangedFile]:
    """The changed files by path. A renamed file is there once, under its new path."""
    every = file_changes(changes)
    kept = kept_hashes(run.pk) if every else set()
    stored = [each for each in every if each.hashes <= kept]
    unreadable = {each for each in stored if not each.is_readable(scope.workspace.rules)}
    diffs = dict(_diffs_of(run, [each for each in stored if each not in unreadable]))
    files = []
    for each in every:
        real = diffs.get(each) or FileDiff(path=each.path, note=_UNREADABLE if each in unreadable else _REMOVED)
        shown = masked(real, scope.mask)
        files.append(ChangedFile(each.path, each.kind, each.source, shown, is_masked=shown is not real))
    return files


def _diffs_of(run: Run, changes: list[FileChange]) -> Iterator[tuple[FileChange, FileDiff]]:
    with _lock:
        known = {each: diff for each in changes if (diff := _diffs.get(each))}
    yield from known.items()
    for change, contents in with_stored_bytes(run, [each for each in changes if each not in known]):
        if change.hashes <= contents.keys():  # `forget` may be at work
            diff = diff_of(change, contents)
            with _lock, suppress(ValueError):  # raised for a value that is larger than the whole cache
                _diffs[change] = diff
            yield change, diff


def with_stored_bytes(run: Run, changes: list[FileChange]) -> Iterator[tuple[FileChange, dict[str, bytes]]]:
    """Each change with the stored bytes that it needs, by hash. They are read a few files at a time."""
    for start in range(0, len(changes), _FILES_AT_ONCE):
        some = changes[start : start + _FILES_AT_ONCE]
        contents = contents_of(run.pk, {digest for each in some for digest in each.hashes})
        yield from ((each, contents) for each in some)
