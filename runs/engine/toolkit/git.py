"""Asking git which files of a folder it does not ignore. No repository is written to, or gets to run a program."""

import os
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from runs.engine.toolkit.errors import ToolError

_SECONDS = 60
_SUBMODULE = "160000 "  # how the index marks one
T = TypeVar("T")


class _GitFailed(Exception):
    """Git cannot use the repository, which may be damaged, or a linked work tree whose main one is out of reach."""


def has_git() -> bool:
    return shutil.which("git") is not None


def unignored_files(root: Path, folder: Path) -> list[str]:
    """Paths from `folder`, which lies in the workspace `root`, of what is tracked or not ignored.

    There are none if the folder itself is ignored. A tracked file is named even if it has been deleted.
    """
    return _ask(root, folder, lambda repository: repository.files(folder))


def ignored(root: Path, paths: Iterable[str]) -> set[str]:
    """Those of the workspace's paths that git ignores and does not track. They need not exist. Folders end in `/`."""
    by_top, tops = defaultdict(list), cache(_top)
    for path in paths if has_git() else ():
        top = tops((root / path).parent)
        by_top[top if top and top.is_relative_to(root) else root].append(path)
    found: set[str] = set()
    for folder, below in by_top.items():
        found |= _ask(root, folder, partial(_Repository.ignored, folder=folder, paths=below))
    return found


def _top(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def _ask(root: Path, folder: Path, question: Callable[["_Repository"], T]) -> T:
    """Put a question to the repository whose rules hold in `folder`."""
    if top := _top(folder):
        repository = _Repository(top / ".git", top, root)
        with suppress(_GitFailed):
            # A repository that ignores the whole workspace has nothing to say about it.
            if top.is_relative_to(root) or repository.files(root):
                return question(repository)
    # Without a repository, git is given an empty one, so that the .gitignore files still count.
    with TemporaryDirectory(prefix="agentui-") as empty:
        try:
            _git(Path(empty), "init", "--quiet", "--bare", "--template=")
            return question(_Repository(Path(empty), top if top and top.is_relative_to(root) else root, root))
        except _GitFailed as error:
            raise ToolError(f"Git cannot list the files of `{folder.name}`: {error}") from None


@dataclass(frozen=True)
class _Repository:
    git_dir: Path
    top: Path
    workspace: Path

    def files(self, folder: Path) -> list[str]:
        if folder not in (self.top, self.workspace) and self._ignores(folder):
            return []
        files: list[str] = []
        nested: list[str] = []
        for entry in self._run(folder, "ls-files", "-z", "--stage").split("\0")[:-1]:
            (nested if entry.startswith(_SUBMODULE) else files).append(entry.partition("\t")[2])
        for name in self._run(folder, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]:
            (nested if name.endswith("/") else files).append(name.removesuffix("/"))
        for name in nested:
            inner = folder / name
            # A submodule may never have been checked out, or may have been replaced by a link.
            if inner != folder and os.path.lexists(inner / ".git") and os.path.realpath(inner) == str(inner):
                files += (f"{name}/{path}" for path in unignored_files(self.workspace, inner))
        return files

    def ignored(self, folder: Path, paths: list[str]) -> set[str]:
        """Of these paths from the workspace, which all lie in `folder`, those that are ignored and not tracked."""
        skip = 0 if folder == self.workspace else len(folder.relative_to(self.workspace).as_posix()) + 1
        # With `./` in front, no name is read as a pattern. Without the index, git does not refuse a submodule's files.
        asked = {f"./{path[skip:]}": path for path in paths}
        matched = self._run(folder, "check-ignore", "--no-index", "-z", "--stdin", given="\0".join(asked)).split("\0")
        tracked = set(self._run(folder, "ls-files", "-z").split("\0")) if matched[0] else set()
        return {asked[name] for name in matched[:-1] if name[2:] not in tracked}

    def _ignores(self, folder: Path) -> bool:
        # With a slash at its end, the name would also match the patterns for what is inside, such as `*`.
        return bool(self._run(self.top, "check-ignore", "--no-index", f"./{folder.relative_to(self.top)}"))

    def _run(self, folder: Path, *arguments: str, given: str = "") -> str:
        # Git refuses another owner's repository, in case its settings run a program, but only when it has to look for
        # it. `_git` switches those settings off, so both places are named. That also keeps `core.worktree` from leading
        # elsewhere.
        return _git(folder, f"--git-dir={self.git_dir}", f"--work-tree={self.top}", *arguments, given=given)


def _git(folder: Path, *arguments: str, given: str = "") -> str:
    # A repository's settings can make listing run two kinds of program: a file monitor, and the transport with which
    # a partial clone fetches what it lacks. Both are switched off in ways that those settings cannot override.
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CONFIG_HOME") if name in os.environ}
    environment |= {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=", *arguments]
    try:
        done = subprocess.run(
            command, env=environment, input=os.fsencode(given), capture_output=True, timeout=_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise ToolError(f"Git did not list the files within {_SECONDS} seconds. Choose a smaller folder.") from None
    except OSError as error:
        raise ToolError(f"Git could not be started to list the files: {error.strerror}.") from None
    if done.returncode not in (0, 1):  # 1 is how `check-ignore` says no
        raise _GitFailed(done.stderr.decode(errors="replace").strip())
    return os.fsdecode(done.stdout)
