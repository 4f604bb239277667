"""The file system that a command sees, as a list of mounts."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")
_PRIVATE_IN_SYSTEM = ("/usr/etc", "/usr/local/etc", "/usr/src")  # other programs' settings and deployments
# Only what programs need in order to start. The rest of /etc is where services keep their passwords.
_SETTINGS = (
    *("alternatives", "ld.so.cache", "ld.so.conf", "ld.so.conf.d", "localtime", "timezone", "os-release", "fonts"),
    *("locale.alias", "mime.types", "magic", "protocols", "services", "terminfo", "perl", "python3*", "java*"),
    *("ssl/certs", "ssl/openssl.cnf", "pki/tls/certs", "pki/ca-trust", "ca-certificates", "crypto-policies"),
)
_SYSTEM_PROGRAMS = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
SYSTEM_PATH = ":".join(_SYSTEM_PROGRAMS)


class Kind(Enum):
    WRITABLE = auto()
    READ_ONLY = auto()
    LINK = auto()
    HIDDEN_FILE = auto()
    HIDDEN_FOLDER = auto()


@dataclass(frozen=True)
class Mount:
    kind: Kind
    at: Path  # in the sandbox
    source: Path | None = None  # outside it; for a link, its target


@dataclass
class View:
    cwd: Path
    mounts: dict[Path, Mount] = field(default_factory=dict)
    programs: list[Path] = field(default_factory=list)  # the folders to search before the system's
    variables: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of_system(cls, cwd: Path) -> "View":
        view = cls(cwd)
        for path in map(Path, _SYSTEM):
            if path.is_symlink():
                view.add(Kind.LINK, path, path.readlink())
            elif path.is_dir():
                view.add(Kind.READ_ONLY, path, path)
        for path in map(Path, _PRIVATE_IN_SYSTEM):
            if path.is_dir() and not path.is_symlink():
                view.add(Kind.HIDDEN_FOLDER, path)
        for path in (path for pattern in _SETTINGS for path in Path("/etc").glob(pattern)):
            if os.path.exists(path):  # noqa: PTH110  (Path's own can raise)
                view.add(Kind.READ_ONLY, path, path)
        return view

    def add(self, kind: Kind, at: Path, source: Path | None = None) -> None:
        self.mounts[at] = Mount(kind, at, source)

    def over(self, path: Path) -> Mount | None:
        """The mount that decides what is at this path."""
        return next((self.mounts[each] for each in (path, *path.parents) if each in self.mounts), None)

    def in_order(self) -> Iterator[Mount]:
        """Each mount after those that it lies in."""
        return (self.mounts[at] for at in sorted(self.mounts, key=lambda at: len(at.parts)))

    @property
    def search_path(self) -> str:
        own = (str(folder) for folder in self.programs if ":" not in str(folder))
        return ":".join(dict.fromkeys([*own, *_SYSTEM_PROGRAMS]))
