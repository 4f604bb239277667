"""The only way from a tool to the disk. Every read and write is judged by the policy first."""

import errno
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from io import BufferedReader
from pathlib import PurePosixPath
from typing import Self

from runs.engine.text import NotPlainText, NotText, TextFile, decode
from runs.engine.toolkit.attributes import obstacle
from runs.engine.toolkit.changes import ABSENT, LINK_MODE, File, FileState, fingerprint
from runs.engine.toolkit.disk import NEW_FILE_MODE, replace_entry
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.fingerprints import TO_READ, fingerprint_of, lasting_identity
from runs.engine.toolkit.paths import Access, PathRules

MAX_FILE_BYTES = 32_000_000
MAX_KEPT_BYTES = 100_000_000  # a larger file cannot be changed, because its bytes could not be kept for a revert
_RETRYABLE = (errno.EAGAIN, errno.EBUSY, errno.EINTR, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE)


class MissingFile(ToolError):
    pass


class UnreadableFile(ToolError):
    """The file is there, but is not text, or is too large."""


class DocumentFile(UnreadableFile):
    """The file is a PDF or an office document. Its text can be read, but not changed."""


class TargetChanged(ToolError):
    """Nothing was written, because the file has changed since the call was checked."""


@dataclass(frozen=True)
class Workspace:
    rules: PathRules
    granted: frozenset[tuple[str, Access]] = frozenset()
    expected: Mapping[str, str] = field(default_factory=dict)  # a file is written only if it has this fingerprint

    @property
    def files(self) -> Mapping[str, File | None]:
        """The paths that are not as on the disk, with None for a deleted file. Only a draft has any."""
        return {}

    def granting(self, paths: Iterable[tuple[str, Access]]) -> Self:
        """The same workspace with unlisted paths opened, as an override does. Denied ones stay shut."""
        return replace(self, granted=frozenset(paths))

    def resolve(self, given: str, access: Access, *, follow_link: bool = True) -> str:
        verdict = self.rules.judge(given, access, follow_link=follow_link)
        if verdict.refusal and not (verdict.refusal == "unlisted" and (verdict.path, access) in self.granted):
            raise ToolError(verdict.message)
        return verdict.path

    def kind(self, path: str) -> str | None:
        """For a resolved path: "file", "folder", or None if nothing is there."""
        try:
            return "folder" if stat.S_ISDIR((self.rules.root / path).stat().st_mode) else "file"
        except OSError:
            return None

    def entry_kind(self, path: str) -> str | None:
        """Like `kind`, but a symbolic link is a file, whatever it points to."""
        return "file" if self.rules.is_link(path) else self.kind(path)

    def state(self, path: str) -> str:
        """A fingerprint of a resolved path, to notice that it has changed."""
        try:
            with self.open(path) as file:
                return fingerprint_of(file)
        except MissingFile:
            return ABSENT
        except ToolError:
            with suppress(ToolError):
                if link := self.file_state(path):
                    return fingerprint(link)
            return "unreadable"

    def identity(self, path: str) -> tuple[int, ...] | None:
        """For a resolved path: a value that stays while the file is untouched. None if it is fresh or is not there."""
        with suppress(ToolError), self.open(path) as file:
            return lasting_identity(file)
        return None

    def states(self, paths: Collection[str]) -> dict[str, str]:
        return {path: self.state(path) for path in paths}

    def file_state(self, path: str) -> FileState | None:
        """What is at a resolved path: a file, a link, or with None nothing or a folder. Raises ToolError."""
        found = self._entry(path)
        if isinstance(found, int):
            with self.open(path) as file:
                return FileState(hash=fingerprint_of(file), mode=found)
        return found.state if found else None

    def load(self, path: str) -> File | None:
        """Like `file_state`, with the bytes. The caller judges the path."""
        found = self._entry(path)
        if not isinstance(found, int):
            return found
        with self.open(path) as file:
            if (data := _content(file, MAX_KEPT_BYTES)) is None:
                raise ToolError(f"`{path}` is larger than {MAX_KEPT_BYTES // 1_000_000} MB, too large to keep.")
        return File(data, found)

    def _entry(self, path: str) -> File | int | None:
        """The link at a resolved path, or the mode of the file there."""
        name = PurePosixPath(path).name or "."
        with _explained(path, "read"), suppress(FileNotFoundError, NotADirectoryError), self.parent(path) as folder:
            mode = os.lstat(name, dir_fd=folder).st_mode
            if stat.S_ISLNK(mode):
                return File(os.fsencode(os.readlink(name, dir_fd=folder)), LINK_MODE, is_link=True)
            return None if stat.S_ISDIR(mode) else stat.S_IMODE(mode)
        return None

    def read(self, given: str, access: Access = Access.READ, encoding: str | None = None) -> TextFile:
        path = self.resolve(given, access)
        try:
            return decode(self._data(path), encoding)
        except NotText as error:
            kind = DocumentFile if isinstance(error, NotPlainText) else UnreadableFile
            raise kind(f"`{path}` {error}.") from None

    def data(self, given: str) -> bytes:
        return self._data(self.resolve(given, Access.READ))

    def _data(self, path: str) -> bytes:
        with self.open(path) as file:
            if (data := _content(file, MAX_FILE_BYTES)) is None:
                raise UnreadableFile(f"`{path}` is larger than {MAX_FILE_BYTES // 1_000_000} MB, too large to read.")
        return data

    def obstacle_to_writing(self, path: str) -> str | None:
        """Why `write` would refuse the file at this resolved path, or None if it would not."""
        with suppress(OSError), self.parent(path) as folder:
            if reason := obstacle(folder, PurePosixPath(path).name or "."):
                return f"`{path}` {reason}"
        return None

    def write(self, given: str, data: bytes) -> str:
        """Give a file this content, keeping its mode. Returns its resolved path."""
        path = self.resolve(given, Access.WRITE)
        if refusal := self.obstacle_to_writing(path):
            raise ToolError(refusal)
        old = self.file_state(path)
        self.put(path, File(data, old.mode if old and not old.is_link else NEW_FILE_MODE))
        return path

    def put(self, path: str, file: File | None, *, source: str | None = None, folder: str | None = None) -> None:
        """Put a file at a resolved path, or with None delete it. The caller judges the path.

        `source` says where the file was moved from. A deletion also removes the folders up to `folder`, if empty.
        """

        def check() -> None:
            if path in self.expected and self.expected[path] != self.state(path):
                raise TargetChanged(f"`{path}` changed just before it was to be written.")

        with _explained(path, "written" if file else "deleted"), self.parent(path, create=bool(file)) as opened:
            replace_entry(opened, PurePosixPath(path).name, file, check)
        if folder and not file:
            self.remove_empty_folders(path, up_to=folder)

    def remove_empty_folders(self, path: str, up_to: str) -> None:
        for folder in (each for each in PurePosixPath(path).parents if each.is_relative_to(up_to)):
            with suppress(OSError), self.parent(str(folder)) as above:
                os.rmdir(folder.name, dir_fd=above)

    @contextmanager
    def open(self, path: str) -> Iterator[BufferedReader]:
        with _explained(path, "read"), self.parent(path) as folder:
            handle = os.open(PurePosixPath(path).name or ".", TO_READ, dir_fd=folder)
            if not stat.S_ISREG(os.fstat(handle).st_mode):
                os.close(handle)
                raise ToolError(f"`{path}` is not a file.")
            with os.fdopen(handle, "rb") as file:
                yield file

    @contextmanager
    def parent(self, path: str, *, create: bool = False) -> Iterator[int]:
        """Open the path's folder without following links, in case one was put there since the check."""
        folder = os.open(self.rules.root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in PurePosixPath(path).parent.parts:
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                os.close(folder)
                folder = inner
            yield folder
        finally:
            os.close(folder)


def no_such_file(path: str) -> MissingFile:
    return MissingFile(f"There is no file `{path}` in the workspace.")


def taken_path(path: str) -> str:
    return f"There is already a file `{path}`. Choose another path, or set `overwrite` to replace it."


def _content(file: BufferedReader, most: int) -> bytes | None:
    """The file's bytes, or None if there are more than `most`."""
    size = os.fstat(file.fileno()).st_size
    return None if size > most or len(data := file.read()) > most else data


@contextmanager
def _explained(path: str, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, FileNotFoundError) and verb == "read":
            raise no_such_file(path) from None
        message = f"`{path}` cannot be {verb}: {error.strerror}."
        raise ToolError(message, retryable=error.errno in _RETRYABLE) from None
