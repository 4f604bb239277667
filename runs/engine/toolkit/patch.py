"""A change set as a patch that `git apply` takes."""

import hashlib
import os
import re
import zlib
from base64 import b85encode
from collections.abc import Iterator, Mapping
from string import ascii_lowercase, ascii_uppercase

from runs.engine.toolkit.changed_files import FileChange
from runs.engine.toolkit.changes import FileState
from runs.engine.toolkit.file_diff import text_diff
from runs.engine.toolkit.unified import hunks

# Bytes are handled as Latin-1 text, in which each is one character. Git ends a line at LF alone, while a diff also ends
# one at CR, so for the diff a CR is replaced by a character that no byte has.
_BYTES = "latin-1"
_FOR_CR = "\u0100"
_LINE_LENGTHS = ascii_uppercase + ascii_lowercase  # a line of a binary patch begins with its length, A for 1


def patch_of(change: FileChange, contents: Mapping[str, bytes]) -> bytes:
    """One file's part of a patch. Git knows no permission but `executable`, so a change of another gives nothing."""
    before, after = change.before, change.after
    if before and after and before.is_link != after.is_link:
        deletion, addition = FileChange(change.path, before, None), FileChange(change.path, None, after)
        return patch_of(deletion, contents) + patch_of(addition, contents)
    old_name, new_name = _quoted(f"a/{change.source or change.path}"), _quoted(f"b/{change.path}")
    text = "".join(_headers(change))
    if not (before and after and before.hash == after.hash):
        old, new = (contents[state.hash] if state else None for state in (before, after))
        text += f"index {_blob_id(old)}..{_blob_id(new)}\n"
        if is_binary(old or b"") or is_binary(new or b""):
            text += f"GIT binary patch\n{_literal(new or b'')}{_literal(old or b'')}"
        elif old or new:
            text += f"--- {old_name if before else '/dev/null'}\n+++ {new_name if after else '/dev/null'}\n"
            text += _hunks(old or b"", new or b"")
    return f"diff --git {old_name} {new_name}\n{text}".encode(_BYTES) if text else b""


def is_binary(data: bytes) -> bool:
    """Whether a patch has to hold the file whole and compressed, and not as lines."""
    return b"\0" in data


def _headers(change: FileChange) -> Iterator[str]:
    before, after = change.before, change.after
    if before and after:
        if _mode(before) != _mode(after):
            yield f"old mode {_mode(before)}\nnew mode {_mode(after)}\n"
        if change.source:
            yield f"rename from {_quoted(change.source)}\nrename to {_quoted(change.path)}\n"
    elif state := before or after:
        yield f"{'new' if after else 'deleted'} file mode {_mode(state)}\n"


def _mode(state: FileState) -> str:
    return "120000" if state.is_link else "100755" if state.mode & 0o100 else "100644"


def _quoted(name: str) -> str:
    raw = os.fsencode(name).decode(_BYTES)
    escaped = re.sub(r'[^ -~]|["\\]', lambda found: f"\\{ord(found[0]):03o}", raw)
    return raw if escaped == raw and " " not in raw else f'"{escaped}"'


def _blob_id(data: bytes | None) -> str:
    if data is None:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def _hunks(old: bytes, new: bytes) -> str:
    before, after = (data.decode(_BYTES).replace("\r", _FOR_CR) for data in (old, new))
    return hunks(text_diff("", "", before, after)).replace(_FOR_CR, "\r")


def _literal(data: bytes) -> str:
    packed, width = zlib.compress(data), len(_LINE_LENGTHS)
    pieces = (packed[start : start + width] for start in range(0, len(packed), width))
    lines = (f"{_LINE_LENGTHS[len(piece) - 1]}{b85encode(piece, pad=True).decode()}\n" for piece in pieces)
    return f"literal {len(data)}\n{''.join(lines)}\n"
