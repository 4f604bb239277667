"""A pattern for shell commands, such as `pytest -q tests/*.py` or `git log *`."""

import glob
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from runs.engine.grants.runners import runs_anything
from runs.engine.grants.shell import NotSimple, Word, with_wildcards
from runs.engine.values import shorten

_ALONE: Word = ("", "")  # a `*` that is a word of its own
_PARENT = re.compile(r"(?<![\w.])\.\.(?![\w.])|\.\./")


@dataclass(frozen=True)
class CommandPattern:
    text: str
    start: tuple[Word, ...]
    takes_more: bool  # it ends in a `*` of its own, which stands for any further arguments

    @staticmethod
    @lru_cache(maxsize=4096)
    def of(text: str) -> "CommandPattern":
        """Raises ValueError with a sentence that says why the pattern cannot be used."""
        try:
            words = with_wildcards(text)
        except NotSimple as fault:
            advice = "A pattern is one program with its arguments, in which `*` may stand."
            raise ValueError(f"The pattern `{shorten(text)}` {fault}. {advice}") from None
        if len(words[0]) > 1:
            raise ValueError(f"The pattern `{shorten(text)}` leaves the program open. Spell out its first word.")
        takes_more = words[-1] == _ALONE
        return CommandPattern(text, tuple(words[:-1] if takes_more else words), takes_more)

    def fits(self, words: list[str]) -> bool:
        if len(words) < len(self.start) or (len(words) > len(self.start) and not self.takes_more):
            return False
        return all(map(_fits, words, self.start))

    @property
    def _has_wildcard_inside(self) -> bool:
        return any(len(word) > 1 for word in self.start)

    @property
    def words(self) -> str:
        start = self.text.strip().removesuffix("*").strip() if self.takes_more else self.text.strip()
        inside = ", where `*` is any text within one argument" * self._has_wildcard_inside
        more = f"{',' * bool(inside)} with any further arguments" if self.takes_more else ""
        return f"`{start}`{inside}{more}" if inside or more else f"exactly `{start}`"

    @property
    def warning(self) -> str:
        if not (self.takes_more or self._has_wildcard_inside):
            return ""
        fixed = next((place for place, word in enumerate(self.start) if len(word) > 1), len(self.start))
        if runner := runs_anything([word[0] for word in self.start[:fixed]]):
            return f"`{self.text}` amounts to any command, because `{runner}` can be told to run anything."
        return ""


def _fits(given: str, word: Word) -> bool:
    if len(word) == 1:
        return given == word[0]
    # `docs/*` must not reach `docs/../x`, and `*.md` must become neither an option nor a path from the root.
    if _PARENT.search(given) or (not word[0] and given.startswith(("-", "/"))):
        return False
    return fnmatchcase(given, "*".join(map(glob.escape, word)))
