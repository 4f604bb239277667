from typing import NoReturn

from runs.engine.toolkit.workspace import Workspace


class EmptyWorkspace(Workspace):
    """A workspace that judges paths by its rules, but has no file to read and no folder to write in."""

    def kind(self, path: str) -> None:
        return None

    def parent(self, path: str, *, create: bool = False) -> NoReturn:
        raise FileNotFoundError(path)
