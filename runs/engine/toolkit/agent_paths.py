"""The rules for paths in an outside agent's own folder, which may be on another machine."""

import posixpath
import re
from pathlib import Path

from runs.engine.toolkit.paths import Access, PathRules, PathVerdict
from runs.engine.values import shorten


class AgentPathRules(PathRules):
    """Judges a path by its spelling alone, and never looks at this machine's disk. The agent resolves its own links."""

    is_on_this_disk = False

    def judge(self, given: str, access: Access, *, follow_link: bool = True) -> PathVerdict:
        if "\0" in given or len(given) > 4096:
            return PathVerdict(given, "invalid", "This is not a usable file name.")
        # A backslash parts folders on one system and is a letter on another, so both readings must be allowed.
        verdicts = [self._judge_name(name, access) for name in dict.fromkeys([given, given.replace("\\", "/")])]
        return min(verdicts, key=lambda each: ("denied", "outside", "unlisted", None).index(each.refusal))

    def _judge_name(self, name: str, access: Access) -> PathVerdict:
        absolute = "/" + posixpath.normpath(posixpath.join(self._root_prefix, name)).lstrip("/")
        if f"{absolute}/".startswith(self._root_prefix) and not re.match(r"[A-Za-z]:/|~(/|$)", name):
            return self.judge_resolved(absolute[len(self._root_prefix) :] or ".", access, None)
        if self._has_protected_name(absolute):
            return PathVerdict(name, "denied", f"`{shorten(name, 120)}` belongs to agentui itself.")
        if denial := self._denial(absolute.lstrip("/") or "."):
            return PathVerdict(name, "denied", denial)
        message = f"`{shorten(name, 120)}` leads outside the agent's folder, `{self.root}`. Use a path inside it."
        return PathVerdict(name, "outside", message)

    def _resolved(self, path: Path) -> Path:
        return path

    def _link_target(self, absolute: str) -> None:
        return None
