"""Entries for the policy's lists that allow a given path, tool or host, and that are never read as a wider pattern."""

import glob
import hashlib
import json
import posixpath
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum
from itertools import groupby

from pydantic import TypeAdapter

from runs.engine.policy.patterns import Patterns
from runs.engine.policy.schema import PathPatterns, Policy
from runs.engine.text import repair


class AllowList(Enum):
    """A list of the policy, by its table and its key."""

    WRITE = ("paths", "write")
    READ = ("paths", "read")
    TOOLS = ("tools", "allow")
    HOSTS = ("network", "hosts")

    def __init__(self, table: str, key: str) -> None:
        self.table, self.key = table, key

    def entries_in(self, policy: Policy) -> tuple[str, ...]:
        return tuple(getattr(getattr(policy, self.table), self.key))


@dataclass(frozen=True)
class Suggestion:
    to: AllowList
    listed: tuple[str, ...]  # what the list holds now
    entries: tuple[str, ...]  # what it would gain
    names: tuple[str, ...]  # what those allow, as people write it. A folder ends with a slash

    @property
    def line(self) -> str:
        """The list as it would be, under its table's header."""
        # A JSON list of strings is a TOML one, but for this one control character.
        entries = json.dumps([*self.listed, *self.entries], ensure_ascii=False).replace("\x7f", r"\u007f")
        return f"[{self.to.table}]\n{self.to.key} = {entries}"

    @property
    def key(self) -> str:
        """Identifies it by its whole line, so that a click can never add something other than what was shown."""
        return hashlib.sha256(self.line.encode()).hexdigest()


def exact_suggestion(to: AllowList, names: Collection[str], policy: Policy) -> Suggestion | None:
    """Allows these and nothing else. None if one of them cannot be written as an entry."""
    listed, wanted = to.entries_in(policy), tuple(sorted(set(names)))
    if to is AllowList.TOOLS:
        return Suggestion(to, listed, tuple(map(glob.escape, wanted)), wanted)
    if to is AllowList.HOSTS:
        # An address may hold a `*`, and this list has no way to escape one.
        is_plain = all(re.fullmatch(r"(?:[\w-]+(?:\.[\w-]+)*|\[[0-9a-f:.]+\])(?::\d+)?", name) for name in wanted)
        return Suggestion(to, listed, wanted, wanted) if is_plain else None
    return _for_paths(to, listed, wanted, wanted)


def folder_suggestion(to: AllowList, paths: Collection[str], policy: Policy) -> Suggestion | None:
    """Allows the deepest folders that hold these paths, one for each topmost folder, and never the whole workspace."""
    listed = to.entries_in(policy)
    # A later pattern wins, so a folder could undo what a `!` pattern has kept out of it.
    if to not in (AllowList.READ, AllowList.WRITE) or any(entry.startswith("!") for entry in listed):
        return None
    folders = sorted({posixpath.dirname(path) for path in paths} - {""}, key=lambda folder: folder.split("/"))
    names = [posixpath.commonpath(list(same)) + "/" for _, same in groupby(folders, lambda each: each.split("/")[0])]
    return _for_paths(to, listed, [*names, *sorted({p for p in paths if "/" not in p})], paths) if names else None


def _for_paths(
    to: AllowList, listed: tuple[str, ...], names: Collection[str], paths: Iterable[str]
) -> Suggestion | None:
    entries = ["/" + re.sub(r"[*?\[\]{\\]| $", r"\\\g<0>", name) + "**" * name.endswith("/") for name in names]
    try:
        allowed = Patterns(TypeAdapter(PathPatterns).validate_python([*listed, *entries]))
    except ValueError:
        return None
    works = all(map(allowed.match, paths)) and all(repair(entry) == entry for entry in entries)
    return Suggestion(to, listed, tuple(entries), tuple(names)) if works else None
