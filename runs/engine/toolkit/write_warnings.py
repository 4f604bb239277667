"""Warnings for the reviewer about the usual ways in which a model's reply damages the file that it is written to."""

import re
from collections.abc import Iterator

from runs.engine.toolkit.alignment import count_line_ends
from runs.engine.values import counted

_PROSE = (".md", ".markdown", ".mdx")
_FENCE = re.compile(r"^ {0,3}```+[\w+#.-]* *\r?$", re.MULTILINE)
# Markdown has fences of its own. Only one around all of it, or one that announces Markdown, is left over.
_FENCE_AROUND_PROSE = re.compile(
    r"\A\s*```.*\n(?:(?!```).*\n)*+```+\s*\Z|^```+(?:md|markdown) *\r?$",
    re.MULTILINE,
)
_OMISSION = re.compile(
    r"\b(?:rest|remainder)\b[^\n]{0,40}\b(?:unchanged|the same|as before|omitted)\b|(?:\.\.\.|…) ?existing code",
    re.IGNORECASE,
)
_SMALLEST_LOSS = 100  # characters


def write_warnings(path: str, before: str, after: str, given: str) -> Iterator[str]:
    """Warnings about a change from `before` to `after`. `given` is the text that the step puts into the file."""
    fence = _FENCE_AROUND_PROSE if path.lower().endswith(_PROSE) else _FENCE
    if fence.search(given) and fence.search(after) and not fence.search(before):
        yield "The new text has a code fence around it or in it. The backticks would be written into the file."
    if before and not after.strip():
        yield f"All of the file's text would be lost ({_length(before)})."
    elif len(before) - len(after) > max(len(after), _SMALLEST_LOSS):
        share = 100 * (len(before) - len(after)) // len(before)
        lengths = f"{_length(before)} would become {_length(after)}"
        yield f"Most of the file would be lost: {lengths}, with {share}% less text."
    if len(after) < len(before) and _OMISSION.search(given) and not _OMISSION.search(before):
        yield "The new text says that a part is unchanged, in place of that part. Those words would be written instead."


def _length(text: str) -> str:
    return counted(count_line_ends(text) + (not text.endswith(("\n", "\r"))), "line")
