"""Asking git which files of a folder it does not ignore. No repository is written to, or gets to run a program."""

import os
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from runs.engine.toolkit.errors import ToolError

_SECONDS = 60
_SUBMODULE = "160000 "  # how the index marks one


class _GitFailed(Exception):
    """Git cannot use the repository, which may be damaged, or a linked work tree whose main one is out of reach."""


def has_git() -> bool:
    return shutil.which("git") is not None


def unignored_files(root: Path, folder: Path) -> list[str]:
    """Paths from `folder`, which lies in the workspace `root`, of what is tracked or not ignored.

    There are none if the folder itself is ignored. A tracked file is named even if it has been deleted.
    """
    top = next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)
    if top:
        repository = _Repository(top / ".git", top, root)
        with suppress(_GitFailed):
            files = repository.files(folder)
            # A repository that ignores the whole workspace has nothing to say about it.
            if files or top.is_relative_to(root) or repository.files(root):
                return files
    # Without a repository, git is given an empty one, so that the .gitignore files still count.
    with TemporaryDirectory(prefix="agentui-") as empty:
        try:
            _git(Path(empty), "init", "--quiet", "--bare", "--template=")
            return _Repository(Path(empty), top if top and top.is_relative_to(root) else root, root).files(folder)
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

    def _ignores(self, folder: Path) -> bool:
        # With a slash at its end, the name would also match the patterns for what is inside, such as `*`.
        return bool(self._run(self.top, "check-ignore", "--no-index", f"./{folder.relative_to(self.top)}"))

    def _run(self, folder: Path, *arguments: str) -> str:
        # Git refuses another owner's repository, in case its settings run a program, but only when it has to look for
        # it. `_git` switches those settings off, so both places are named. That also keeps `core.worktree` from leading
        # elsewhere.
        return _git(folder, f"--git-dir={self.git_dir}", f"--work-tree={self.top}", *arguments)


def _git(folder: Path, *arguments: str) -> str:
    # A repository's settings can make listing run two kinds of program: a file monitor, and the transport with which
    # a partial clone fetches what it lacks. Both are switched off in ways that those settings cannot override.
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "XDG_CONFIG_HOME") if name in os.environ}
    environment |= {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_LAZY_FETCH": "1"}
    command = ["git", "-C", str(folder), "-c", "core.fsmonitor=", *arguments]
    try:
        done = subprocess.run(
            command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise ToolError(f"Git did not list the files within {_SECONDS} seconds. Choose a smaller folder.") from None
    except OSError as error:
        raise ToolError(f"Git could not be started to list the files: {error.strerror}.") from None
    if done.returncode not in (0, 1):  # 1 is how `check-ignore` says no
        raise _GitFailed(done.stderr.decode(errors="replace").strip())
    return os.fsdecode(done.stdout)
