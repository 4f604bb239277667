"""A pattern for paths, such as `src/**` or `docs/*.md`."""

import posixpath
import re
from dataclasses import dataclass
from functools import lru_cache

from runs.engine.policy.patterns import Patterns
from runs.engine.toolkit.paths import Access, PathRules
from runs.engine.values import shorten

_LONGEST = 500
# A tool may read these in its own way, and reach another file than the one that was judged.
_AMBIGUOUS = re.compile(r"^[~\s]|\s$|\\|^\w+:/|\$[\w{]")


@dataclass(frozen=True)
class PathPattern:
    """Unlike the policy's patterns it starts at the workspace, or with `/` at the root, and `*` is its only sign."""

    text: str
    _pattern: Patterns

    @staticmethod
    @lru_cache(maxsize=4096)
    def of(text: str) -> "PathPattern":
        """Raises ValueError with a sentence that says why the pattern cannot be used."""
        if fault := _fault(text):
            raise ValueError(f"The pattern `{shorten(text)}` {fault}.")
        normal = re.sub("^//", "/", posixpath.normpath(f"{text}**" if text.endswith("/") else text))
        normal = "**" if normal == "." else normal
        escaped = re.sub(r"[\[\]?]", r"\\\g<0>", normal)
        return PathPattern(normal, Patterns([f"/{escaped.removeprefix('/')}"]))

    def fits(self, given: str, rules: PathRules) -> bool:
        """A link must fit both where it lies and where it leads, since a tool may change either."""
        if not given or not given.isprintable() or _AMBIGUOUS.search(given):
            return False
        return all(self._fits_as(given, rules, follow_link=each) for each in (True, False))

    def _fits_as(self, given: str, rules: PathRules, *, follow_link: bool) -> bool:
        verdict, is_absolute = rules.judge(given, Access.LIST, follow_link=follow_link), self.text.startswith("/")
        if verdict.refusal == "outside":  # it may be on another machine, so its links cannot be followed
            is_plain = given.startswith("/") and ".." not in given.split("/")
            is_link_out = given.startswith(f"{rules.root}/")
            return is_absolute and is_plain and not is_link_out and self._matches(given)
        return not verdict.refusal and self._matches(f"{rules.root}/{verdict.path}" if is_absolute else verdict.path)

    def _matches(self, path: str) -> bool:
        return self._pattern.match(posixpath.normpath(path).lstrip("/")) is not None

    @property
    def _is_everything(self) -> bool:
        return "**" in self.text and not self.text.strip("*/")

    @property
    def words(self) -> str:
        folder = self.text.removesuffix("/**")
        if self._is_everything:
            return "any file at all" if self.text.startswith("/") else "any file in the workspace"
        if "*" in folder:
            return f"a file that fits `{self.text}`, or is in a folder that does"
        return f"any file under `{folder}/`" if folder != self.text else f"the file or folder `{folder}`"

    def warning(self, rules: PathRules, access: Access) -> str:
        if self._is_everything or self.text == "*":
            return f"`{self.text}` covers every file that the policy allows."
        verdict = rules.judge(re.sub(r"\*+", "x", self.text), access)
        if verdict.refusal in ("denied", "unlisted"):
            return f"The policy does not let agents {access} all of `{self.text}`, and a grant does not change that."
        return ""


def _fault(text: str) -> str | None:
    if not text.strip():
        return "is empty"
    if len(text) > _LONGEST:
        return f"is longer than {_LONGEST} characters"
    if ".." in text.split("/"):
        return "has `..`. Spell the path out from the workspace"
    if re.search(r"\{[^{}]*,[^{}]*\}", text):
        return "lists choices in `{a,b}`. Write a pattern for each"
    if text.startswith("!"):
        return "begins with `!`, but a grant has no exceptions. Name only what it is to cover"
    if not text.isprintable() or _AMBIGUOUS.search(text):
        return "is no plain path. Start at the workspace, with `/` between folders and no `~` or variable"
    return None
