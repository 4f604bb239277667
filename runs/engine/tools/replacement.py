"""What `replace_in_files` looks for in a text, and what it puts in each place."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

import regex

from runs.engine.policy.patterns import composed
from runs.engine.text import TextFile
from runs.engine.toolkit.rewriting import MOST_REPLACEMENTS, Splice, grows_too_much, separate_passages
from runs.engine.toolkit.workspace import MAX_FILE_BYTES
from runs.engine.tools.line_search import SLOWEST_RATE, repeats_too_much

_PATTERN_SECONDS = 5.0


class TextReplacement:
    """`old` is found as `edit_file` finds it: with any line ends, and however its accents are stored."""

    def __init__(self, old: str, new: str, *, whole_words: bool) -> None:
        self._old, self._new, self._whole_words = old, new, whole_words
        self._ascii = max(re.findall(r"[ -~]*", composed(old)), key=len).encode()

    def may_be_in(self, data: bytes) -> bool:
        """A quick test that saves decoding most files. ASCII has the same bytes in every encoding, NULs aside."""
        return self._ascii in data.replace(b"\0", b"")

    def is_in_bytes(self, data: bytes) -> bool:
        return self._old.encode(errors="replace") in data

    def find(self, text_file: TextFile) -> Iterator[Splice]:
        places = separate_passages(text_file.raw, self._old, whole_words=self._whole_words)
        return (Splice(start, end, self._new) for start, end in places)


class PatternReplacement:
    """`old` is matched in the text as `read_file` gives it, so `$` and `\\n` fit every kind of line end."""

    def __init__(self, old: str, new: str) -> None:
        self._pattern, self._new = _compiled(old), new

    def may_be_in(self, data: bytes) -> bool:
        return True

    def is_in_bytes(self, data: bytes) -> bool:
        """Raises TimeoutError."""
        return self._pattern.search(data.decode(errors="replace"), timeout=_seconds_for(len(data))) is not None

    def find(self, text_file: TextFile) -> Iterator[Splice]:
        """Raises TimeoutError or CannotRewrite."""
        text = text_file.text
        matches = islice(self._pattern.finditer(text, timeout=_seconds_for(len(text))), MOST_REPLACEMENTS + 1)
        found = sorted(matches, key=lambda match: match.span())  # `(?r)` searches backwards
        # Where the text has an LF for which the file has two characters.
        shortened = [each.start() - n for n, each in enumerate(re.finditer("\r\n", text_file.raw))] if found else []
        for match in found:
            if max(len(group or "") for group in (match[0], *match.groups())) * self._new.count("\\") > MAX_FILE_BYTES:
                raise grows_too_much()
            start, end = (place + bisect_left(shortened, place) for place in sorted(match.span()))
            yield Splice(start, end, match.expand(self._new))


def _seconds_for(length: int) -> float:
    return _PATTERN_SECONDS + length / SLOWEST_RATE


def _compiled(pattern: str) -> regex.Pattern[str]:
    # If compiled patterns were kept, a plan full of them could fill the memory.
    return regex.compile(pattern, regex.MULTILINE, cache_pattern=False)


def pattern_faults(old: str, new: str) -> Iterator[tuple[str, str]]:
    if repeats_too_much(old):
        yield "old", "`old` repeats too much. Use smaller counts in `{...}`."
        return
    try:
        groups = _compiled(old).groups
        # This matches at once and has the same groups, so `new` can be tried on it.
        empty = _compiled(f"|{old}").match("")
    except (regex.error, ValueError, RecursionError) as error:
        yield "old", f"`old` is not a valid regular expression: {error}."
        return
    try:
        if empty:
            empty.expand(new)
    except (regex.error, ValueError, IndexError) as error:
        yield "new", rf"`new` cannot be used: {error}. Write `\1` or `\g<name>` for a group, and `\\` for a backslash."
    if (dollar := re.search(r"\$\{?([1-9])", new)) and int(dollar[1]) <= groups and "\\" not in new:
        yield "new", rf"`${dollar[1]}` is no group here. Write `\{dollar[1]}` for one, or `\x24` for a dollar sign."
