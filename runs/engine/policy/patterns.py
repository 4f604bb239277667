"""Gitignore patterns that can say which of them matched."""

import re
import unicodedata
from collections.abc import Iterable

from pathspec import GitIgnoreSpec


class Patterns:
    def __init__(self, lines: Iterable[str], *, ignore_case: bool = False) -> None:
        self._ignore_case = ignore_case
        self._lines = [line for line in lines if line]
        try:
            self._spec = GitIgnoreSpec.from_lines(map(self._fold, self._lines), backend="simple")
        except (ValueError, re.error) as error:
            raise ValueError(f"has a pattern that cannot be used: {error}") from None

    def _fold(self, text: str) -> str:
        # macOS stores accents decomposed; editors type them composed.
        text = unicodedata.normalize("NFC", text)
        # A pattern's wildcards do not cross a line break, though a file name can hold one.
        return (text.casefold() if self._ignore_case else text).replace("\n", "\ufffd")

    def match(self, path: str) -> str | None:
        """The pattern that covers the path, if any."""
        result = self._spec.check_file(self._fold(path))
        return self._lines[result.index] if result.include and result.index is not None else None

    def decide(self, path: str) -> bool | None:
        """True if covered, False if a `!` pattern exempts it, None if no pattern speaks of it."""
        return self._spec.check_file(self._fold(path)).include
