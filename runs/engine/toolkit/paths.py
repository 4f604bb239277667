"""Where a path in a plan really leads, and whether a tool may go there."""

import os
import posixpath
import re
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Literal

from runs.engine.policy.credentials import credential_file
from runs.engine.policy.patterns import Patterns, composed
from runs.engine.policy.schema import Paths
from runs.engine.toolkit.changes import File, FileState
from runs.engine.toolkit.links import DeniedFiles, followed
from runs.engine.values import shorten

_ADVICE = "Choose another file, or do without it."


class Access(StrEnum):
    READ = "read"
    LIST = "list"  # a folder: each file in it is judged by itself
    WRITE = "write"


@dataclass(frozen=True)
class PathVerdict:
    path: str  # normalised and relative to the workspace, with links resolved
    refusal: Literal["invalid", "outside", "denied", "unlisted"] | None = None
    message: str = ""


class PathRules:
    is_on_this_disk = True

    def __init__(self, root: Path, paths: Paths, protected: Iterable[Path] = ()) -> None:
        self.root = self._resolved(root)
        self._deny = Patterns(paths.deny, ignore_case=True)
        self._allowed_secrets = Patterns(paths.allow_secrets)
        self._volatile = Patterns(paths.volatile)
        self._allow = {Access.READ: Patterns(paths.read), Access.WRITE: Patterns(paths.write)}
        self.protected = [self._resolved(path) for path in protected]
        # A workspace can lie inside a protected folder, as the sample does. Then only the rest of that is off limits.
        self._protected = [path for path in self.protected if path not in self.root.parents]
        self._protected_prefixes = tuple(f"{path}/".casefold() for path in self._protected)
        self._protected_around = [path for path in self.protected if path in self.root.parents]
        self._root_prefix = str(self.root).removesuffix("/") + "/"
        self._denied_files = DeniedFiles(self.root, self._has_denied_name)
        self._changed: Mapping[str, File | FileState | None] = {}

    def _resolved(self, path: Path) -> Path:
        return Path(os.path.realpath(path))

    def over(self, changed: Mapping[str, File | FileState | None]) -> "PathRules":
        """The rules for a workspace in which these paths have changed, so that links lead where they would then."""
        rules = copy(self)
        vars(rules).pop("judge", None)  # a scope may have cached it for the workspace as it is
        rules._changed = changed
        return rules

    def judge(self, given: str, access: Access, *, follow_link: bool = True) -> PathVerdict:
        """Without `follow_link`, a path that ends in a symbolic link means that link, and not its target."""
        short_name = shorten(given, 120)
        name = given.replace("\\", "/")
        if "\0" in name or len(name) > 4096:
            return PathVerdict(given, "invalid", "This is not a usable file name.")
        named = self.root / name if name.isascii() else _as_stored(self.root / name)
        last = "" if follow_link or named.name == ".." else named.name
        if (real := followed(named.parent if last else named, self._link_target)) is None:
            return PathVerdict(given, "invalid", f"`{short_name}` runs through a loop of links.")
        real /= last
        if re.match(r"[A-Za-z]:/", name) or not real.is_relative_to(self.root):
            return PathVerdict(given, "outside", f"`{short_name}` leads outside the workspace. Use a path inside it.")
        path = real.relative_to(self.root).as_posix()
        verdict = self.judge_resolved(path, access, _status(real))
        # A link is denied by its own name as well as by its target's.
        if verdict.refusal != "denied" and real != named:
            denial = self._denial(posixpath.relpath(named, self.root))
            return PathVerdict(path, "denied", denial) if denial else verdict
        return verdict

    def is_link(self, path: str) -> bool:
        """For a path whose folders are resolved."""
        return self._link_target(self._root_prefix + path) is not None

    def _link_target(self, absolute: str) -> str | None:
        if (path := absolute.removeprefix(self._root_prefix)) in self._changed:
            return file.target if (file := self._changed[path]) else None
        try:
            return os.readlink(absolute)  # noqa: PTH115  (a Path would drop parts of the target)
        except OSError:
            return None

    def judge_resolved(self, path: str, access: Access, found: os.stat_result | None) -> PathVerdict:
        """Like `judge`, for a normalised path with no symbolic link. `found` is its status, if it exists."""
        shared = found if found and found.st_nlink > 1 and stat.S_ISREG(found.st_mode) else None
        if self._has_protected_name(self._root_prefix + path) or (shared and self._is_protected_file(shared)):
            message = f"`{shorten(path, 120)}` belongs to agentui or to another project. No policy opens it."
            return PathVerdict(path, "denied", message)
        if denial := self._denial(path):
            return PathVerdict(path, "denied", denial)
        if shared and self._denied_files.include(shared):
            message = f"`{shorten(path, 120)}` is a second name (a hard link) for a file that the policy denies."
            return PathVerdict(path, "denied", f"{message} {_ADVICE}")
        if access in self._allow and not self._allow[access].match(path):
            return PathVerdict(
                path, "unlisted", f"`{path}` is not among the paths that plans may {access} (paths.{access})."
            )
        return PathVerdict(path)

    def is_protected(self, real: Path) -> bool:
        """Whether a resolved path, in or outside the workspace, belongs to agentui or to another project."""
        if not real.is_relative_to(self.root) and any(map(real.is_relative_to, self._protected_around)):
            return True
        found = _status(real)
        return self._has_protected_name(str(real)) or bool(found and self._is_protected_file(found))

    def is_volatile(self, path: str) -> bool:
        """Whether a change to this resolved path is to be expected."""
        return bool(self._volatile.match(path))

    def _denial(self, path: str) -> str | None:
        """Why the path's name is denied, if it is."""
        if path == ".":
            return None
        secret = credential_file(path)
        reason = f" Such files hold {secret.holds}." if secret else ""
        if pattern := self._deny.match(path, or_folder=True):
            return f"The policy denies `{pattern}` (paths.deny).{reason} {_ADVICE}"
        if secret and not self._allowed_secrets.match(path, or_folder=True):
            return (
                f"The policy denies `{secret.pattern}` (credential files).{reason} {_ADVICE} "
                "If this one holds no secret, an admin can name it in paths.allow_secrets."
            )
        return None

    def _has_denied_name(self, path: str) -> bool:
        return self._has_protected_name(self._root_prefix + path) or self._denial(path) is not None

    def _has_protected_name(self, absolute: str) -> bool:
        # Without regard to case, as on macOS.
        return f"{absolute}/".casefold().startswith(self._protected_prefixes)

    def _is_protected_file(self, file: os.stat_result) -> bool:
        return any(own and os.path.samestat(file, own) for own in map(_status, self._protected))


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (OSError, ValueError):
        return None


def _as_stored(path: Path) -> Path:
    """The path with each name spelt as the disk has it.

    An accented letter can be one character or two. Keyboards type the first form and macOS saves the second, and to
    Linux they are different names. A name that exists exactly as it is given is kept.
    """
    stored = Path()
    for name in path.parts:
        spellings = []
        if not name.isascii() and not os.path.lexists(stored / name):
            with suppress(OSError, ValueError):
                spellings = [each.name for each in stored.iterdir() if composed(each.name) == composed(name)]
        stored /= min(spellings, default=name)
    return stored
