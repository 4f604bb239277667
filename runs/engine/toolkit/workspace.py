"""The only way from a tool to the disk. Every read and write is judged by the policy first."""

import errno
import fcntl
import hashlib
import os
import secrets
import stat
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from io import BufferedReader
from pathlib import PurePosixPath

from runs.engine.text import Document, Encoding, NotText, decode
from runs.engine.toolkit.attributes import copy_attributes, obstacle
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.fingerprints import TO_READ, fingerprint_of, lasting_identity, remembered
from runs.engine.toolkit.paths import Access, PathRules

MAX_FILE_BYTES = 32_000_000
ABSENT = "absent"
_RETRYABLE = (errno.EAGAIN, errno.EBUSY, errno.EINTR, errno.EIO, errno.EMFILE, errno.ENFILE, errno.ESTALE)
# By a file's identity and the encoding that was named: how it is saved, or why it is not text.
_encodings: dict[tuple[tuple[int, ...] | None, str | None], Encoding | str] = {}


class MissingFile(ToolError):
    pass


class UnreadableFile(ToolError):
    """The file is there, but is not text, or is too large."""


class TargetChanged(ToolError):
    """Nothing was written, because the file has changed since the call was checked."""


@dataclass(frozen=True)
class Workspace:
    rules: PathRules
    granted: frozenset[tuple[str, Access]] = frozenset()
    expected: Mapping[str, str] = field(default_factory=dict)  # a file is written only if it has this fingerprint
    written: dict[str, str] = field(default_factory=dict)  # the fingerprint of each file after it was written

    def granting(self, paths: Iterable[tuple[str, Access]]) -> "Workspace":
        """The same workspace with unlisted paths opened, as an override does. Denied ones stay shut."""
        return replace(self, granted=frozenset(paths))

    def resolve(self, given: str, access: Access) -> str:
        verdict = self.rules.judge(given, access)
        if verdict.refusal and not (verdict.refusal == "unlisted" and (verdict.path, access) in self.granted):
            raise ToolError(verdict.message)
        return verdict.path

    def kind(self, path: str) -> str | None:
        """For a resolved path: "file", "folder", or None if nothing is there."""
        try:
            return "folder" if stat.S_ISDIR((self.rules.root / path).stat().st_mode) else "file"
        except OSError:
            return None

    def state(self, path: str) -> str:
        """A fingerprint of a resolved path, to notice that it has changed."""
        try:
            with self.open(path) as file:
                return fingerprint_of(file)
        except MissingFile:
            return ABSENT
        except ToolError:
            return "unreadable"

    def identity(self, path: str) -> tuple[int, ...] | None:
        """For a resolved path: a value that stays while the file is untouched. None if it is fresh or is not there."""
        with suppress(ToolError), self.open(path) as file:
            return lasting_identity(file)
        return None

    def states(self, paths: Collection[str]) -> dict[str, str]:
        """The `state` of each path. This is much faster than calling `state` for files that are untouched."""
        by_folder, known = defaultdict(list), {}
        for path in paths:
            by_folder[path.rpartition("/")[0]].append(path)
        for siblings in by_folder.values():
            with suppress(OSError), self.parent(siblings[0]) as folder:
                known.update({path: remembered(folder, path.rpartition("/")[2]) for path in siblings})
        return {path: known.get(path) or self.state(path) for path in paths}

    def read(self, given: str, access: Access = Access.READ, encoding: str | None = None) -> Document:
        path = self.resolve(given, access)
        with self.open(path) as file:
            try:
                return _document(file, encoding)
            except NotText as error:
                raise UnreadableFile(f"`{path}` {error}.") from None

    def encoding_of(self, given: str, access: Access, encoding: str | None = None) -> Encoding:
        """The encoding that `read` would find, or its error. Pages ask often, so an untouched file is read once."""
        path = self.resolve(given, access)
        with self.open(path) as file:
            identity = lasting_identity(file)
            try:
                found = _encodings.get((identity, encoding)) or _document(file, encoding).encoding
            except NotText as error:
                found = str(error)
        if len(_encodings) > 10_000:
            _encodings.clear()
        if identity:
            _encodings[identity, encoding] = found
        if isinstance(found, str):
            raise UnreadableFile(f"`{path}` {found}.")
        return found

    def obstacle_to_writing(self, path: str) -> str | None:
        """Why `write` would refuse the file at this resolved path, or None if it would not."""
        with suppress(OSError), self.parent(path) as folder:
            if reason := obstacle(folder, PurePosixPath(path).name or "."):
                return f"`{path}` {reason}"
        return None

    def write(self, given: str, data: bytes) -> str:
        """Replace the file in one move: a crash leaves the old text or the new, never a part."""
        path = self.resolve(given, Access.WRITE)
        if refusal := self.obstacle_to_writing(path):
            raise ToolError(refusal)
        name, temporary = PurePosixPath(path).name, f".agentui-{secrets.token_hex(8)}.tmp"
        with _explained(path, "written"), self.parent(path, create=True) as folder:
            try:
                handle = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
                with os.fdopen(handle, "wb") as file:
                    with suppress(FileNotFoundError), os.fdopen(os.open(name, TO_READ, dir_fd=folder), "rb") as old:
                        copy_attributes(old.fileno(), handle)
                    file.write(data)
                    file.flush()
                    os.fsync(handle)
                # Other runs write under the same lock, so neither overwrites what the other just wrote.
                with suppress(OSError):  # not every file system has locks
                    fcntl.flock(folder, fcntl.LOCK_EX)
                if path in self.expected and self.expected[path] != self.state(path):
                    raise TargetChanged(f"`{path}` changed just before it was to be written.")
                os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
                self.written[path] = hashlib.sha256(data).hexdigest()
            except (OSError, TargetChanged):
                with suppress(OSError):
                    os.unlink(temporary, dir_fd=folder)
                raise
            # The file is written by now, so a failure here must not be reported as "changed nothing".
            with suppress(OSError):
                os.fsync(folder)
        return path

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


def _document(file: BufferedReader, encoding: str | None) -> Document:
    is_too_large = os.fstat(file.fileno()).st_size > MAX_FILE_BYTES
    if is_too_large or len(data := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise NotText(f"is larger than {MAX_FILE_BYTES // 1_000_000} MB, too large to read")
    return decode(data, encoding)


@contextmanager
def _explained(path: str, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, FileNotFoundError) and verb == "read":
            raise MissingFile(f"There is no file `{path}` in the workspace.") from None
        message = f"`{path}` cannot be {verb}: {error.strerror}."
        raise ToolError(message, retryable=error.errno in _RETRYABLE) from None
