"""A change to many files in a folder of its own, and what that folder must hold without it and with it."""

import fcntl
import os
from contextlib import contextmanager

from tests.support.helpers import step

FOLDERS, FILES_IN_EACH = 5, 8
_MOVED = ["0.md", "2.md", "3.md"]


class ManyFiles:
    def __init__(self, workspace, name):
        self._root, self._folder = f"reports/{name}", workspace / "reports" / name
        paths = [f"{folder}/{file}.md" for folder in range(FOLDERS) for file in range(FILES_IN_EACH)]
        self._before = {path: f"before {path}\n" for path in paths}
        self._after = {path: f"after {path}\n" for path in paths} | {"new/deep/note.md": "new\n"}
        for name in _MOVED:
            self._after[f"moved/{name}"] = self._after.pop(f"0/{name}")
        del self._after["0/1.md"]
        for path, text in self._before.items():
            (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / path).write_text(text)

    def steps(self, *depends_on):
        """Steps 2 to 5."""
        root = self._root
        return [
            step(2, "replace_in_files", *depends_on, old="before", new="after", glob=f"{root}/**"),
            step(3, "move_file", 2, path=root + "/0/${item}", to=root + "/moved/${item}") | {"for_each": _MOVED},
            step(4, "delete_file", 2, path=f"{root}/0/1.md"),
            step(5, "write_file", 2, path=f"{root}/new/deep/note.md", content="new\n"),
        ]

    def applied(self):
        """How much of it stands: "all", "none" or "part". A stray file or folder makes it a part."""
        try:
            entries = {str(path.relative_to(self._folder)): path for path in self._folder.rglob("*")}
            found = {name: None if path.is_dir() else path.read_text() for name, path in entries.items()}
        except FileNotFoundError:
            return "part"  # it is being applied just now
        return "all" if found == _tree(self._after) else "none" if found == _tree(self._before) else "part"

    @contextmanager
    def held_up(self, folder):
        """Take the lock under which files in that subfolder are replaced, so that an apply stops there.

        Gives a function that tells whether one has: its next file is then there under a temporary name.
        """
        path = self._folder / str(folder)
        handle = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX)
            yield lambda: any(path.glob("*.tmp"))
        finally:
            os.close(handle)


def _tree(files):
    folders = {path[:index] for path in files for index, character in enumerate(path) if character == "/"}
    return files | dict.fromkeys(folders)
