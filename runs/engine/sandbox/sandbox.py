"""The way in: `why_unavailable`, and `run`. Nothing outside this package knows that the sandbox is bubblewrap."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from runs.engine.llm.waiting import tool_clocks_stopped
from runs.engine.policy.schema import Policy
from runs.engine.sandbox import bubblewrap
from runs.engine.sandbox.command import Caller, Command, Ended
from runs.engine.sandbox.listing import list_workspace
from runs.engine.sandbox.read_back import read_back
from runs.engine.sandbox.view import view_for
from runs.engine.sandbox.watching import watch
from runs.engine.sandbox.working_copy import WorkingCopy, working_copy
from runs.engine.toolkit.draft import Draft
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.workspace import TargetChanged

_PLACE_POLL = 0.05
_queue: list[object] = []  # this process's commands, in the order in which they came; the first few are running
_queue_lock = threading.Lock()


def why_unavailable() -> str | None:
    """Why no command can run on this machine and what to do about it, or None if commands can run."""
    return bubblewrap.why_unavailable()


async def run(command: Command, draft: Draft, policy: Policy, show: Callable[[str], None]) -> Ended:
    """Run a command on a copy of the draft, and put its changes into the draft if it ends well.

    `show` gets the output so far, unmasked. However this ends, cancellation included, no process of the command is
    left. Raises ToolError if the command could not start, and TargetChanged if someone else has meanwhile changed a
    file that it changed.
    """
    loop = asyncio.get_running_loop()

    def show_on_loop(text: str) -> None:
        loop.call_soon_threadsafe(show, text)

    caller = Caller(show_on_loop)
    async with _turn(policy.commands.max_parallel):
        work = loop.run_in_executor(None, _run, command, draft, policy, caller)
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            caller.has_left.set()
            with suppress(ToolError):
                await work
            raise


@asynccontextmanager
async def _turn(most_at_once: int) -> AsyncIterator[None]:
    place = object()

    def must_wait() -> bool:
        with _queue_lock:
            return place not in _queue[:most_at_once]

    with _queue_lock:
        _queue.append(place)
    try:
        with tool_clocks_stopped():
            while must_wait():  # noqa: ASYNC110  (a semaphore's size could not follow the policy)
                await asyncio.sleep(_PLACE_POLL)
        yield
    finally:
        with _queue_lock:
            _queue.remove(place)


def _run(command: Command, draft: Draft, policy: Policy, caller: Caller) -> Ended:
    if reason := why_unavailable():
        raise ToolError(reason)
    try:
        copy = draft.resources.get("sandbox", working_copy)
        with copy.in_use():
            return _run_in(copy, command, draft, policy, caller)
    except OSError as error:
        raise ToolError(f"The sandbox could not be set up: {error.strerror or error}.") from None


def _run_in(copy: WorkingCopy, command: Command, draft: Draft, policy: Policy, caller: Caller) -> Ended:
    listing = list_workspace(draft, policy)
    copy.update(listing, draft.rules.root, caller)
    if command.cwd not in {".", *copy.folders}:
        raise ToolError(f"There is no folder `{command.cwd}` among the files that commands can see.")
    view = view_for(copy, draft.rules, policy, command.cwd)
    with bubblewrap.started(command, view, policy.commands) as process:
        ended = watch(process, command.seconds, policy.commands, copy, caller)
    if ended.fault:
        copy.clear()  # at once, since it may have filled the disk
    elif ended.exit_code in command.ok_exit_codes:
        try:
            read_back(copy, draft, policy)
        except TargetChanged:
            raise
        except ToolError as error:
            return replace(ended, fault=str(error))
    return ended
