"""Runs a local MCP server as a process, limits the lines read from it, and ends it when agentui ends.

The SDK's own transport keeps a line of any length, and leaves the server running if agentui is killed.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

import anyio
from anyio.abc import Process

_KEPT_BYTES = 2_000
_CLOSING_SECONDS = 1
# This script waits for a line, or for its input to close because agentui has ended. Then the server's process group has
# two seconds to end by itself, and two more after SIGTERM.
_WATCHER = """
read -r _
for signal in TERM KILL; do
    tenths=0
    while [ $((tenths += 1)) -le 20 ]; do
        kill -s 0 -- "-$1" || exit 0
        sleep 0.1
    done
    kill -s $signal -- "-$1"
done
"""


@dataclass(frozen=True)
class Overlong:
    """The two ends of a line that was too long to keep."""

    start: bytes
    end: bytes


class LastWords:
    """The end of what a server writes to standard error. It can hold secrets, so it stays out of the log."""

    def __init__(self) -> None:
        self._end, self._is_cut = b"", False

    def add(self, chunk: bytes) -> None:
        self._is_cut |= len(self._end) + len(chunk) > _KEPT_BYTES
        self._end = (self._end + chunk[-_KEPT_BYTES:])[-_KEPT_BYTES:]

    @property
    def text(self) -> str:
        """The whole lines that were kept. A partial line is dropped, since half a secret would not be masked."""
        return (self._end.partition(b"\n")[2] if self._is_cut else self._end).decode(errors="replace")


async def lines_of(server: Process, most_bytes: int) -> AsyncIterator[bytes | Overlong]:
    assert server.stdout is not None
    line, start = bytearray(), b""
    async for chunk in server.stdout:
        for piece in chunk.splitlines(keepends=True):
            line += piece
            if start or len(line) > most_bytes:
                start, line = start or bytes(line[:_KEPT_BYTES]), line[-_KEPT_BYTES:]
            if piece.endswith(b"\n"):
                yield Overlong(start, bytes(line)) if start else bytes(line)
                line, start = bytearray(), b""


@asynccontextmanager
async def running(
    command: Sequence[str], env: Mapping[str, str], folder: Path, last_words: LastWords
) -> AsyncIterator[Process]:
    """Run the server, and end it and its children on leaving. Raises OSError if it cannot be started."""
    async with AsyncExitStack() as stack:
        server = await anyio.open_process(command, env=env, cwd=folder, start_new_session=True)
        listener = asyncio.create_task(_listen(server, last_words))
        stack.push_async_callback(_release, server, listener)
        watcher = await anyio.open_process(
            ["/bin/sh", "-c", _WATCHER, "agentui-mcp-watcher", str(server.pid)],
            env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
            stdout=DEVNULL,
            stderr=DEVNULL,
            start_new_session=True,  # so that it outlives the workers' process group
        )
        stack.push_async_callback(_stop, server, watcher)
        yield server


async def _listen(server: Process, last_words: LastWords) -> None:
    assert server.stderr is not None
    with suppress(anyio.ClosedResourceError, anyio.BrokenResourceError):
        async for chunk in server.stderr:
            last_words.add(chunk)


async def _stop(server: Process, watcher: Process) -> None:
    assert server.stdin is not None
    assert watcher.stdin is not None
    with anyio.CancelScope(shield=True):
        await server.stdin.aclose()
        # Closing its input would not be enough if a process that was forked meanwhile has the pipe too.
        with suppress(OSError, anyio.BrokenResourceError):
            await watcher.stdin.send(b"\n")
        await watcher.aclose()  # waits for it


async def _release(server: Process, listener: asyncio.Task[None]) -> None:
    """Kill the server and close its pipes. The wait is short, since a stray child can keep them open."""
    with anyio.CancelScope(shield=True):
        with suppress(ProcessLookupError, PermissionError):
            server.kill()
        await asyncio.wait([listener], timeout=_CLOSING_SECONDS)
        listener.cancel()
        await server.aclose()
