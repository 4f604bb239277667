import os
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from django.conf import settings
from django.db import models


def stored_path(path: Path) -> str:
    """A path as the database keeps it.

    A path inside the data folder is kept relative to that folder, so that it stays right when the data folder is moved
    or restored elsewhere. It is percent-encoded because a file's name need not be valid Unicode.
    """
    data = settings.AGENTUI.data
    for folder in (data, Path(os.path.realpath(data))):
        if path.is_relative_to(folder):
            return quote(bytes(path.relative_to(folder)))
    return quote(bytes(path))


def path_from(stored: str) -> Path:
    return _joined(settings.AGENTUI.data, stored)


@lru_cache(maxsize=1024)
def _joined(data: Path, stored: str) -> Path:
    return data / os.fsdecode(unquote_to_bytes(stored))


def is_same_folder(one: Path, other: Path) -> bool:
    """Whether two paths lead to one folder, whatever their spelling and the links on the way. It need not exist."""
    try:
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def is_inside(path: Path, folder: Path) -> bool:
    """Whether the path leads to the folder, or to something below it."""
    real = Path(os.path.realpath(path))
    return any(is_same_folder(each, folder) for each in (real, *real.parents))


class Project(models.Model):
    """What gives a run its workspace, its policy and its MCP servers."""

    name = models.CharField(max_length=64, unique=True)
    # Each of these is in the form that `stored_path` gives.
    stored_workspace = models.TextField()
    stored_policy = models.TextField()
    stored_mcp = models.TextField(blank=True)
    is_archived = models.BooleanField(default=False)  # its runs can still be read, and nothing else
    # A new value makes every process read the project's accepted tools again.
    tools_stamp = models.CharField(max_length=16, blank=True, default="")

    DEFAULT = "default"

    @property
    def key(self) -> str:
        """Its name, for where the default project goes without one."""
        return "" if self.name == self.DEFAULT else self.name

    @property
    def query(self) -> str:
        """What to add to the address of a page that shows one project."""
        return self.key and f"?project={self.key}"

    @property
    def workspace(self) -> Path:
        return path_from(self.stored_workspace)

    @property
    def policy(self) -> Path:
        return path_from(self.stored_policy)

    @property
    def has_policy_in_data_folder(self) -> bool:
        """Whether its policy is the file that `project add` makes."""
        return bool(self.policy == settings.AGENTUI.policy_file(self.name))

    @property
    def policy_in_backup(self) -> str:
        """Where a restore puts its policy, from the data folder."""
        return f"projects/{settings.AGENTUI.policy_file(self.name).name}" if self.key else "policy.toml"

    @property
    def mcp(self) -> Path | None:
        return path_from(self.stored_mcp) if self.stored_mcp else None

    @property
    def real_workspace(self) -> Path:
        """The folder that the workspace's path leads to now, with links resolved."""
        return Path(os.path.realpath(self.workspace))

    def has_workspace(self, folder: Path) -> bool:
        return is_same_folder(folder, self.workspace)
