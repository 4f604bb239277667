"""Diffs, remembered while their files are untouched, because a page under review asks for them again and again."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress

from cachetools import LRUCache

from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.toolkit.workspace import Workspace

MOST_CHARACTERS = 80_000_000  # enough for a diff that replaces the whole of the largest file
_OVERHEAD = 1_000  # what a diff, or a group of its lines, is taken to weigh beside its text


def weight(found: FileDiff | str) -> int:
    return _OVERHEAD + (
        len(found) if isinstance(found, str) else sum(len(each.text) + _OVERHEAD for each in found.lines)
    )


# Each value is a diff, or the reason why the change would fail.
_diffs: LRUCache[Hashable, FileDiff | str] = LRUCache(MOST_CHARACTERS, weight)
_lock = threading.Lock()


def remembered_diff(call: str, path: str, workspace: Workspace, work_out: Callable[[], FileDiff]) -> FileDiff:
    """What `work_out` returns or raises for this call and this resolved path.

    The caller must have checked that the policy lets it read the file.
    """
    if (identity := workspace.identity(path)) is None:
        return work_out()
    key = (hashlib.sha256(call.encode(errors="surrogatepass")).digest(), path, identity)
    with _lock:
        found = _diffs.get(key)
    if found is None:
        try:
            found = work_out()
        except ToolError as error:
            if error.retryable:
                raise
            found = str(error)
        if workspace.identity(path) == identity:
            with _lock, suppress(ValueError):  # raised for a value that is larger than the whole cache
                _diffs[key] = found
    if isinstance(found, str):
        raise ToolError(found)
    return found
