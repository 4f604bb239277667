"""The only way to a document's text.

A parser can hang, crash or fill the memory on a bad file, and one worker hosts hundreds of runs. So each document is
parsed by a process of its own, `parser.py`, and no parsing library is ever loaded here.
"""

import asyncio
import hashlib
import json
import os
import signal
import sys
import threading
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from weakref import WeakKeyDictionary

from cachetools import TTLCache

from runs.engine.documents.exchange import MOST_MEMORY, MOST_SECONDS, Reading, Request, Unreadable

_PARSER = (sys.executable, "-P", "-m", "runs.engine.documents.parser")
_SOURCE = str(Path(__file__).parents[3])  # a checkout is not installed, so Python would not find `runs`
_MOST_AT_ONCE = 4
_WHOLE = Request()
_TOO_SLOW = f"takes more than {MOST_SECONDS} seconds to read. Split it into smaller files"
_CRASHED = f"made its reader crash: it is damaged, or unpacks to more than {MOST_MEMORY // 10**9} GB"

_turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()
# The planner's look, each search and each try of a preview read the same documents. A text is an error's message.
_recent: TTLCache[tuple[bytes, Request], Reading | str] = TTLCache(
    maxsize=64_000_000, ttl=600, getsizeof=lambda found: 1_000 + len(found if isinstance(found, str) else found.text)
)
_recent_lock = threading.Lock()


async def read_document(data: bytes, request: Request = _WHOLE) -> Reading:
    """Raises Unreadable."""
    key = (await asyncio.to_thread(hashlib.sha256, data)).digest(), request
    with _recent_lock:
        found = _recent.get(key)
    if found is None:
        async with _turns.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_MOST_AT_ONCE)):
            found = await _parse(data, request)
        with _recent_lock:
            _recent[key] = found
    if isinstance(found, str):
        raise Unreadable(found)
    return found


def _environment() -> dict[str, str]:
    """What Python needs, and none of the installation's secrets, since the file may be anyone's."""
    needed = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_", "DYLD_"))}
    return needed | {"PYTHONPATH": os.pathsep.join(filter(None, [_SOURCE, needed.get("PYTHONPATH")]))}


async def _parse(data: bytes, request: Request) -> Reading | str:
    process = await asyncio.create_subprocess_exec(
        *_PARSER,
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        env=_environment(),
        start_new_session=True,  # Ctrl-C is not meant for it
    )
    try:
        answer, _ = await process.communicate(json.dumps(asdict(request)).encode() + b"\n" + data)
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()
        raise
    if process.returncode:
        raise Unreadable(_TOO_SLOW if -process.returncode in (signal.SIGPROF, signal.SIGALRM) else _CRASHED)
    found = await asyncio.to_thread(json.loads, answer)
    return found if isinstance(found, str) else Reading(**found)
