"""What a write would do to a file, as a diff."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, TypeAlias

from pydantic import BaseModel
from rapidfuzz.distance import Postfix, Prefix

from runs.engine.text import repair
from runs.engine.toolkit.alignment import align, count_line_ends, line_end, split_lines

LineKind: TypeAlias = Literal["added", "removed", "same", "gap"]
_CONTEXT = 3


class Lines(BaseModel, frozen=True):
    """Consecutive lines of one kind that all end in the same way. A gap stands for unchanged lines left out."""

    kind: LineKind
    text: str = ""  # the lines without their own ends, joined by LF
    end: str = "\n"  # empty for a file's last line, if nothing follows it
    # The number of the first of these lines in the old file and in the new one. Diffs stored by 0.1.0 have none.
    old: int | None = None
    new: int | None = None


class FileDiff(BaseModel, frozen=True):
    """A diff that holds every changed line, however many there are."""

    path: str
    note: str
    warnings: tuple[str, ...] = ()  # what a reviewer could miss in the lines, said in words
    lines: tuple[Lines, ...] = ()
    added: int = 0
    removed: int = 0
    hidden: int = 0  # how many lines 0.1.0 left out when it stored this diff


def count_rows(diff: FileDiff) -> int:
    return sum(lines.text.count("\n") + 1 for lines in diff.lines)


def text_diff(path: str, note: str, before: str, after: str, warnings: Sequence[str] = ()) -> FileDiff:
    """Lines are compared with their ends, so a change of line ends or of the final newline shows too."""
    if before == after:
        return FileDiff(path=path, note=note or "No line would change", warnings=tuple(warnings))
    start, tail = _common_ends(before, after)
    old, new = split_lines(before[start : len(before) - tail]), split_lines(after[start : len(after) - tail])
    first = 1 + count_line_ends(before[:start])
    blocks = align(old, new)
    lines: list[Lines] = []
    added = removed = 0
    for block in blocks:
        old_lines, new_lines = old[block.old], new[block.new]
        old_number, new_number = first + block.old.start, first + block.new.start
        if not block.is_same:
            lines += [
                *_grouped("removed", old_lines, old_number, None),
                *_grouped("added", new_lines, None, new_number),
            ]
            added, removed = added + len(new_lines), removed + len(old_lines)
            continue
        leading = 0 if block is blocks[0] else _CONTEXT
        resumes = max(leading, len(old_lines) - (0 if block is blocks[-1] else _CONTEXT))
        lines += _grouped("same", old_lines[:leading], old_number, new_number)
        if leading and leading < resumes < len(old_lines):
            lines.append(Lines(kind="gap"))
        lines += _grouped("same", old_lines[resumes:], old_number + resumes, new_number + resumes)
    return FileDiff(path=path, note=note, warnings=tuple(warnings), lines=tuple(lines), added=added, removed=removed)


def _common_ends(before: str, after: str) -> tuple[int, int]:
    """How many characters at the start and at the end are whole lines that are too far from a change to be shown.

    Setting them aside keeps a small edit of a large file cheap.
    """
    start = Prefix.similarity(before, after)
    end = len(before) - Postfix.similarity(before[start:], after[start:])
    for _ in range(_CONTEXT + 1):
        start = max(before.rfind("\n", 0, start), 0)
        end = before.find("\n", end) + 1 or len(before)
    return start + 1 if start else 0, len(before) - end


def _grouped(kind: LineKind, lines: list[str], old: int | None, new: int | None) -> Iterator[Lines]:
    offset = 0
    for end, group in groupby(lines, line_end):
        texts = [line.removesuffix(end) for line in group]
        yield Lines(
            kind=kind, text=repair("\n".join(texts)), end=end, old=old and old + offset, new=new and new + offset
        )
        offset += len(texts)
