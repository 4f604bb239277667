"""A temporary folder that does not outlast this process, however the process ends."""

import fcntl
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = "agentui-sandbox-"
_TOOLS = {"PATH": f"{os.defpath}:/run/current-system/sw/bin"}
# A command can leave folders that are closed to their owner, or nested too deeply for `shutil.rmtree`. After a crash
# it may also still be writing for a moment.
_REMOVE = 'for try in 1 2 3 4 5; do rm -rf -- "$@" && exit; chmod -R u+rwx -- "$@" || sleep 1; done; exit 1'


@contextmanager
def private_folder() -> Iterator[Path]:
    folder = Path(os.path.realpath(tempfile.mkdtemp(prefix=PREFIX)))
    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # not every file system has locks
            fcntl.flock(handle, fcntl.LOCK_EX)
        # This shell removes the folder when its input ends, which the kernel sees to if this process is killed.
        with _shell(f"read line; {_REMOVE}", folder) as remover:
            try:
                yield folder
            finally:
                remover.communicate(b"\n")
    finally:
        os.close(handle)


def remove(*paths: Path) -> None:
    with _shell(_REMOVE, *paths) as remover:
        remover.communicate()


def remove_abandoned() -> None:
    """Remove the folders whose shells were killed too, as by a power cut. Those in use are locked, or still empty."""
    for folder in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError):
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(handle).st_uid == os.geteuid() and os.listdir(handle):  # noqa: PTH208
                    fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    remove(folder)
            finally:
                os.close(handle)


def _shell(script: str, *paths: Path) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", script, "sh", *paths],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env=_TOOLS,
        start_new_session=True,  # so that it outlives a kill of the worker's process group
    )
