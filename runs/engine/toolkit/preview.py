"""What a write would do to a file, as a diff."""

import difflib
from itertools import islice
from typing import Literal

from pydantic import BaseModel, ConfigDict

_MAX_SHOWN = 2_000
_MAX_COMPARED = 2_000
_CONTEXT = 3


class Line(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Literal["added", "removed", "same", "gap"]
    text: str = ""


class Preview(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: str
    note: str
    lines: tuple[Line, ...] = ()
    added: int = 0
    removed: int = 0
    hidden: int = 0


def text_diff(path: str, note: str, before: str, after: str) -> Preview:
    old, new = _lines(before), _lines(after)
    # difflib is quadratic: set the common ends aside, and do not align a huge middle.
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    start, end = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    rows: list[tuple[str, str]] = []
    if min(len(old), len(new)) > _MAX_COMPARED:
        rows = [*(("removed", text) for text in old), *(("added", text) for text in new)]
    else:
        for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
            rows += [("gap", "")] if rows else []
            for tag, i, j, k, m in group:
                rows += [("same" if tag == "equal" else "removed", text) for text in old[i:j]]
                rows += [("added", text) for text in new[k:m] if tag != "equal"]
    kinds = [kind for kind, _ in rows]
    return Preview(
        path=path,
        note=note if rows else "No line would change",
        lines=tuple(Line.model_validate({"kind": k, "text": t}) for k, t in islice(rows, _MAX_SHOWN)),
        added=kinds.count("added"),
        removed=kinds.count("removed"),
        hidden=max(len(rows) - _MAX_SHOWN, 0),
    )


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _common(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))
