"""Which files of the workspace have been written since some moment."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from runs.engine.toolkit.walk import walk
from runs.engine.toolkit.workspace import Workspace


def edited_since(workspace: Workspace, moment: datetime) -> Iterator[str]:
    """Goes through all the files that plans may read and git does not ignore. It cannot tell what has been deleted."""
    for entry in walk(workspace):
        with suppress(OSError):
            # A file that is moved into place keeps its time of modification, but not its time of change.
            if (workspace.rules.root / entry.resolved).stat().st_ctime > moment.timestamp():
                yield entry.path
