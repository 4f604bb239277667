"""Where the workspace is, for commands too: they cannot see a flag that was given to `serve`."""

import os
from pathlib import Path

from django.conf import settings


def workspaces() -> list[Path]:
    """The configured workspace and the last one served, each as it is named and with links resolved."""
    config = settings.AGENTUI
    served = os.fsdecode(config.workspace_file.read_bytes()) if config.workspace_file.exists() else ""
    named = [config.workspace, Path(served or config.workspace)]
    return list(dict.fromkeys([*named, *(each.resolve() for each in named)]))
