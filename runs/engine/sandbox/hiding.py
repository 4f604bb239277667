"""Finding what must be hidden in a folder that commands see as it is, such as `.venv`."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from runs.engine.sandbox.listing import Stamp
from runs.engine.toolkit.fingerprints import CLOCK_TICK, TO_READ

_LARGEST_BUNDLE = 2_000_000
_MOST_REMEMBERED = 200_000


@dataclass(frozen=True)
class _Judged:
    stamp: Stamp
    denied: tuple[str, ...]
    subfolders: tuple[str, ...]


# A folder's names stay the same while its stamp does, so a large one is gone through only once.
_judged: dict[tuple[int, str, str], _Judged] = {}


def hidden_in(top: Path, name: str, is_denied: Callable[[str], bool], rules_key: int) -> Iterator[str]:
    """The paths from `top` of what is denied, and of sockets and pipes, which would lead out of the sandbox.

    Each is judged as if `top` were called `name`. `rules_key` differs whenever `is_denied` could.
    """
    waiting = [""]
    if len(_judged) > _MOST_REMEMBERED:
        _judged.clear()
    while waiting:
        prefix = waiting.pop()
        folder, named = f"{top}/{prefix}", f"{name}/{prefix}"
        try:
            stamp = Stamp.of(os.lstat(folder))
            judged = _judged.get((rules_key, folder, named))
            if judged is None or judged.stamp != stamp:
                judged = _judge(folder, named, stamp, is_denied)
                if time.time() - stamp.changed / 1e9 > CLOCK_TICK:
                    _judged[rules_key, folder, named] = judged
        except FileNotFoundError:
            continue
        except OSError:  # a file in a folder that cannot be listed could still be opened by its name
            yield prefix
            continue
        waiting += (f"{prefix}{each}/" for each in judged.subfolders)
        yield from (prefix + each for each in judged.denied if not _holds_only_certificates(folder + each))


def _judge(folder: str, named: str, stamp: Stamp, is_denied: Callable[[str], bool]) -> _Judged:
    denied, subfolders = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue  # it leads only to what the sandbox shows anyway
            is_folder = entry.is_dir()
            if not (is_folder or entry.is_file()) or is_denied(named + entry.name):
                denied.append(entry.name)
            elif is_folder:
                subfolders.append(entry.name)
    return _Judged(stamp, tuple(denied), tuple(subfolders))


def _holds_only_certificates(path: str) -> bool:
    """Whether it is a public bundle such as certifi's `cacert.pem`, without which packages fail to load."""
    if not path.endswith(".pem") or not os.path.isfile(path):  # noqa: PTH113
        return False
    try:
        with os.fdopen(os.open(path, TO_READ), "rb") as file:
            data = file.read(_LARGEST_BUNDLE)
    except OSError:
        return False
    return len(data) < _LARGEST_BUNDLE and 0 < data.count(b"-----BEGIN ") == data.count(b"-----BEGIN CERTIFICATE-----")
