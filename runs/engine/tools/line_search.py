"""Finding the lines of a text that hold a query, whatever the letter case and however accents are encoded."""

from bisect import bisect_left
from collections.abc import Iterator

import regex

from runs.engine.policy.patterns import composed

_MOST_REPEATS = 100_000
_LINE_SECONDS = 1.0
SLOWEST_RATE = 1_000_000  # characters a second, below which a pattern is taken to be stuck
# What can make a pattern behave otherwise in a whole text than in one line of it: a class that takes in line breaks,
# a look around, an anchor to the text's ends, or a repeat that gives nothing back.
_SEES_OTHER_LINES = regex.compile(r"\[\^|\[:\^|\\s\\S|\\S\\s|\\w\\W|\\[ADGPZz]|\(\?(?!:|i\))|\(\*|[*+?}]\+")


def repeats_too_much(pattern: str) -> bool:
    """Whether counted repeats would fill the memory when compiled. Only the counts on groups multiply."""
    size = longest = 1
    for group_end, digits in regex.findall(r"([)\s]?)\{0*(\d{1,9})", pattern):
        count = max(int(digits), 1)
        size, longest = (size * count, longest) if group_end else (size, max(longest, count))
    return size * longest > _MOST_REPEATS


class LineSearch:
    def __init__(self, query: str, *, is_regex: bool) -> None:
        """Raises regex.error."""
        source = composed(query) if is_regex else regex.escape(composed(query))
        # If compiled patterns were kept, a plan full of them could fill the memory.
        self._pattern = regex.compile(source, regex.IGNORECASE | regex.MULTILINE, cache_pattern=False)
        self._tries_each_line = is_regex and bool(_SEES_OTHER_LINES.search(source))
        self._ascii = query.lower().encode() if query.isascii() and not is_regex else b""

    def may_be_in(self, data: bytes) -> bool:
        """A quick test that saves decoding most files. ASCII has the same bytes in every encoding, NULs aside."""
        return not self._ascii or self._ascii in data.replace(b"\0", b"").lower()

    def hits(self, text: str) -> Iterator[int]:
        """The index of each line that matches. Raises TimeoutError if the pattern is too slow."""
        text = composed(text)
        index = start = 0
        while start < len(text):
            # One search skips all the lines before the next that may match. That line is then tried by itself,
            # since a match in the whole text can run over a line break.
            place = start if self._tries_each_line else self._find(text, start)
            if place is None:
                return
            index += text.count("\n", start, place)
            start, end = text.rfind("\n", 0, place) + 1, text.find("\n", place)
            end = len(text) if end < 0 else end
            if start < len(text) and self._find(text[start:end]) is not None:
                yield index
            index, start = index + 1, end + 1

    def column(self, line: str) -> int:
        """Where the match starts in a line, as the file spells that line."""
        place = self._find(composed(line)) or 0
        return bisect_left(range(len(line)), place, key=lambda column: len(composed(line[:column])))

    def _find(self, text: str, start: int = 0) -> int | None:
        found = self._pattern.search(text, start, timeout=_LINE_SECONDS + len(text) / SLOWEST_RATE)
        return found.start() if found else None
