"""Diffs and encodings, remembered while their files are untouched, because a page asks for them again and again."""

import hashlib
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import copy
from typing import Any, TypeVar

from cachetools import LRUCache

from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.file_diff import FileDiff
from runs.engine.toolkit.workspace import Workspace

T = TypeVar("T")
MOST_CHARACTERS = 80_000_000  # enough for a diff that replaces the whole of the largest file
_OVERHEAD = 1_000  # what a value, or a group of a diff's lines, is taken to weigh beside its text


def weight(found: object) -> int:
    return _OVERHEAD + sum(len(each.text) + _OVERHEAD for each in (found.lines if isinstance(found, FileDiff) else ()))


_answers: LRUCache[Hashable, Any] = LRUCache(MOST_CHARACTERS, weight)
_lock = threading.Lock()


def remembered(question: str, path: str, workspace: Workspace, work_out: Callable[[], T]) -> T:
    """What `work_out` returns or raises for this question about this resolved path.

    The caller must have checked that the policy lets it read the file.
    """
    if (identity := workspace.identity(path)) is None:
        return work_out()
    key = (hashlib.sha256(question.encode(errors="surrogatepass")).digest(), path, identity)
    with _lock:
        found: T | ToolError | None = _answers.get(key)
    if found is None:
        try:
            found = work_out()
        except ToolError as error:
            if error.retryable:
                raise
            found = copy(error)  # without the traceback, which holds the file's content
        if workspace.identity(path) == identity:
            with _lock, suppress(ValueError):  # raised for a value that is larger than the whole cache
                _answers[key] = found
    if isinstance(found, ToolError):
        raise copy(found)
    return found
