"""Where a path in a plan really leads, and whether a tool may go there."""

import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache
from pathlib import Path
from typing import Literal

from runs.engine.policy.patterns import Patterns
from runs.engine.policy.schema import Paths
from runs.engine.values import shorten


class Access(StrEnum):
    READ = "read"
    LIST = "list"  # a folder: each file in it is judged by itself
    WRITE = "write"


@dataclass(frozen=True)
class Verdict:
    path: str  # normalised and relative to the workspace, with links resolved
    refusal: Literal["invalid", "outside", "denied", "unlisted"] | None = None
    message: str = ""


class PathRules:
    def __init__(self, root: Path, paths: Paths, protected: Iterable[Path] = ()) -> None:
        self.root = Path(os.path.realpath(root))
        self._deny = Patterns(paths.deny, ignore_case=True)
        # Asked of each of a plan's files whenever they are compared.
        self._volatile = lru_cache(maxsize=10_000)(Patterns(paths.volatile).match)
        self._allow = {Access.READ: Patterns(paths.read), Access.WRITE: Patterns(paths.write)}
        resolved = [Path(os.path.realpath(path)) for path in protected]
        # The sample workspace lies inside the data folder, which must not make all of it off limits.
        self._protected = [path for path in resolved if path not in self.root.parents]
        self._protected_prefixes = tuple(f"{path}/".casefold() for path in self._protected)

    def judge(self, given: str, access: Access) -> Verdict:
        shown = shorten(given, 120)
        name = given.replace("\\", "/")
        if "\0" in name or len(name) > 4096:
            return Verdict(given, "invalid", "This is not a usable file name.")
        named = self.root / name
        real = Path(os.path.realpath(named))
        # At a loop, realpath gives up and leaves the links after it unresolved.
        if real != named and os.path.realpath(real) != str(real):
            return Verdict(given, "invalid", f"`{shown}` runs through a loop of links.")
        if re.match(r"[A-Za-z]:/", name) or not real.is_relative_to(self.root):
            return Verdict(given, "outside", f"`{shown}` leads outside the workspace. Use a path inside it.")
        path = real.relative_to(self.root).as_posix()
        if self._is_protected(real):
            return Verdict(path, "denied", f"`{shown}` belongs to agentui itself. No policy opens it to a plan.")
        # A link is denied by its own name as well as by its target's.
        for candidate in [path] if real == named else [path, posixpath.relpath(named, self.root)]:
            if pattern := self._denying(candidate):
                advice = "Choose another file, or remove this step."
                return Verdict(path, "denied", f"The policy denies `{pattern}` (paths.deny). {advice}")
        if access in self._allow and not self._allow[access].match(path):
            return Verdict(
                path, "unlisted", f"`{path}` is not among the paths that plans may {access} (paths.{access})."
            )
        return Verdict(path)

    def is_volatile(self, path: str) -> bool:
        """Whether a change to this resolved path is to be expected."""
        return bool(self._volatile(path))

    def _denying(self, path: str) -> str | None:
        if path == ".":
            return None
        # `.git/` must also cover `.git` itself, unless a `!` pattern exempts that very name.
        exempt = self._deny.decide(path) is False
        return self._deny.match(path) or (None if exempt else self._deny.match(path + "/"))

    def _is_protected(self, real: Path) -> bool:
        # Without regard to case, as on macOS.
        if f"{real}/".casefold().startswith(self._protected_prefixes):
            return True
        try:
            is_hard_link = real.is_file() and real.stat().st_nlink > 1
            return is_hard_link and any(path.exists() and real.samefile(path) for path in self._protected)
        except OSError:
            return False
