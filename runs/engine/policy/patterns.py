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
_GROUP_NAME = re.compile(r"\(\?P<\w+>")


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
            patterns = [_QuickPattern(self._fold(line)) for line in self._lines]
        except (ValueError, re.error) as error:
            raise ValueError(f"has a pattern that cannot be used: {error}") from None
        self._spec = GitIgnoreSpec(patterns, backend="simple")
        # Most paths fit no pattern, and one expression tells that several times faster than asking each.
        expressions = (_GROUP_NAME.sub("(?:", pattern.regex.pattern) for pattern in patterns if pattern.regex)
        self._any = re.compile("|".join(expressions))

    def _fold(self, text: str) -> str:
        text = composed(text)
        # A pattern's wildcards do not cross a line break, though a file name can hold one.
        return (text.casefold() if self._ignore_case else text).replace("\n", "\ufffd")

    def match(self, path: str, *, or_folder: bool = False) -> str | None:
        """The pattern that covers the path, if any.

        With `or_folder`, `build/` also covers `build` itself, unless a `!` pattern exempts that very name.
        """
        name = self._fold(path)
        for spelling in (name, f"{name}/") if or_folder else (name,):
            if self._any.search(spelling) and (result := self._spec.check_file(spelling)).index is not None:
                return self._lines[result.index] if result.include else None
        return None
