"""Reading the documents that a search has come across, for as long as that is worth waiting for."""

import asyncio
from collections.abc import AsyncGenerator

from runs.engine.documents.exchange import Reading, Unreadable
from runs.engine.documents.reading import read_document
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.walk import FileEntry
from runs.engine.toolkit.workspace import Workspace

_MOST_SECONDS = 25
_NO_TIME = Reading("", "was not searched, for lack of time. Choose fewer files with `glob`")


async def readings(workspace: Workspace, entries: list[FileEntry]) -> AsyncGenerator[tuple[str, Reading], None]:
    """Each document's path and text, small ones first. One that cannot be read has no text, and says why."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + _MOST_SECONDS
    for entry in sorted(entries, key=lambda entry: entry.size):
        try:
            async with asyncio.timeout_at(deadline):
                is_late = loop.time() >= deadline
                reading = _NO_TIME if is_late else await _read(workspace, entry.path)
        except TimeoutError:
            reading = _NO_TIME
        yield entry.path, reading


async def _read(workspace: Workspace, path: str) -> Reading:
    try:
        return await read_document(await asyncio.to_thread(workspace.data, path))
    except Unreadable as error:
        return Reading("", str(error))
    except ToolError:
        return Reading("", "cannot be opened")
