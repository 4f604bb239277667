"""Sharing the copying of many files between this thread and a few other processes."""

import errno
import marshal
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from runs.engine.sandbox import copier
from runs.engine.sandbox.command import Caller
from runs.engine.sandbox.copier import Files, Status, copy_siblings
from runs.engine.sandbox.listing import Stamp, folder_of
from runs.engine.sandbox.user import other_owner

_FEWEST_FILES_EACH = 1_000  # with fewer, starting a process takes longer than it saves
_MOST_SHARES = 4
_CANCEL_POLL = 0.1


def copy_files(root: Path, top: Path, files: Mapping[str, Stamp], caller: Caller) -> dict[str, Status]:
    """The status of each copy. A file that is gone, or cannot be read, is left out."""
    count = max(min(len(files) // _FEWEST_FILES_EACH, len(os.sched_getaffinity(0)), _MOST_SHARES), 1)
    paths, copies = list(files), dict[str, Status]()
    own, *others = (paths[len(paths) * n // count : len(paths) * (n + 1) // count] for n in range(count))
    with ExitStack() as stack:
        processes = [_start((str(root), str(top), other_owner(), [*_by_folder(e, files)]), stack) for e in others]
        for siblings in _by_folder(own, files):
            caller.check()
            copies |= copy_siblings(str(root), str(top), other_owner(), siblings)
        for process in processes:
            for copied in _answer(process, caller):
                copies |= copied
    return copies


def _by_folder(paths: list[str], files: Mapping[str, Stamp]) -> Iterator[Files]:
    for _, siblings in groupby(paths, key=folder_of):
        yield {path: files[path][:] for path in siblings}  # as plain tuples, which `marshal` takes


def _start(work: tuple[str, str, int | None, list[Files]], stack: ExitStack) -> subprocess.Popen[bytes]:
    with os.fdopen(os.memfd_create("agentui"), "w+b") as given:
        given.write(marshal.dumps(work))
        given.seek(0)
        command = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}", copier.__file__]
        process = stack.enter_context(subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE))
    stack.callback(process.kill)
    return process


def _answer(process: subprocess.Popen[bytes], caller: Caller) -> list[Files]:
    while True:
        try:
            answer, _ = process.communicate(timeout=_CANCEL_POLL)
            break
        except subprocess.TimeoutExpired:
            caller.check()
    if process.returncode:
        code = process.returncode if process.returncode > 0 else errno.EINTR
        raise OSError(code, os.strerror(code))
    copied: list[Files] = marshal.loads(answer)
    return copied
