"""Gitignore patterns that can say which of them matched."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

_LONGEST = 1_000
# What pathspec makes of a `*`, and of a `**`, with the fixed text up to the next one.
_STAR = re.compile(r"\[\^/\]\*((?:\[\^/\](?![*+])|[^/])*?)(?=\[\^/\]\*)")
_LEADING_FOLDERS = re.compile(r"^\^\(\?:\.\+/\)\?(.*?)(?=\(\?:/\.\+\)\?)")
_FOLDERS = re.compile(r"\(\?:/\.\+\)\?(.*?)(?=\(\?:/\.\+\)\?)")


def composed(text: str) -> str:
    """With each accented letter as one character. macOS stores them decomposed, and keyboards type them composed."""
    return unicodedata.normalize("NFC", text)


class _QuickPattern(GitIgnoreSpecPattern):
    """Takes the first place where the text between two wildcards fits, which is as good as any later one.

    Trying them all, as pathspec does, takes hours for `*a*a*a*a*a*a*b` on a long name.
    """

    @classmethod
    def pattern_to_regex(cls, pattern: Any) -> tuple[Any, bool | None]:
        if len(pattern) > _LONGEST:
            raise ValueError(f"it is longer than {_LONGEST:,} characters")
        expression, include = super().pattern_to_regex(pattern)
        if expression is not None:
            expression = _STAR.sub(r"(?>[^/]*?\1)", expression)
            expression = _LEADING_FOLDERS.sub(r"^(?>(?:.+?/)??\1(?=/))", expression)
            expression = _FOLDERS.sub(r"(?>(?:/.+?)??\1(?=/))", expression)
        return expression, include


class Patterns:
    def __init__(self, lines: Iterable[str], *, ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        self._lines = [line for line in lines if line]
        try:
            self._spec = GitIgnoreSpec([_QuickPattern(self._fold(line)) for line in self._lines], backend="simple")
        except (ValueError, re.error) as error:
            raise ValueError(f"has a pattern that cannot be used: {error}") from None

    def _fold(self, text: str) -> str:
        text = composed(text)
        # A pattern's wildcards do not cross a line break, though a file name can hold one.
        return (text.casefold() if self._ignore_case else text).replace("\n", "\ufffd")

    def match(self, path: str) -> str | None:
        """The pattern that covers the path, if any."""
        result = self._spec.check_file(self._fold(path))
        return self._lines[result.index] if result.include and result.index is not None else None

    def match_file_or_folder(self, path: str) -> str | None:
        """Like `match`, but `build/` also covers `build` itself, unless a `!` pattern exempts that very name."""
        return self.match(path + "/") if self.decide(path) is None else self.match(path)

    def decide(self, path: str) -> bool | None:
        """True if covered, False if a `!` pattern exempts it, None if no pattern speaks of it."""
        return self._spec.check_file(self._fold(path)).include
