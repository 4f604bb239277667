"""A diff's lines in the unified format of `diff -u`."""

from collections.abc import Iterator
from itertools import groupby

from runs.engine.toolkit.file_diff import FileDiff, Lines

_SIGNS = {"added": "+", "removed": "-", "same": " "}


def hunks(diff: FileDiff) -> str:
    groups = groupby(diff.lines, lambda lines: lines.kind == "gap")
    return "".join(line for is_gap, group in groups if not is_gap for line in _hunk(list(group)))


def _hunk(group: list[Lines]) -> Iterator[str]:
    old = _range([(lines.old, lines) for lines in group if lines.old])
    new = _range([(lines.new, lines) for lines in group if lines.new])
    yield f"@@ -{old} +{new} @@\n"
    for lines in group:
        end = lines.end if lines.end.endswith("\n") else f"{lines.end}\n"
        yield from (f"{_SIGNS[lines.kind]}{text}{end}" for text in lines.text.split("\n"))
        if not lines.end:
            yield "\\ No newline at end of file\n"


def _range(side: list[tuple[int, Lines]]) -> str:
    """A side has no lines only if its file is empty, because every other change has lines around it."""
    count = sum(lines.text.count("\n") + 1 for _, lines in side)
    return f"{side[0][0] if side else 0},{count}"
