"""Puts change sets into the real workspace: an approved preview's, one step's, or one that a dead worker left."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

from runs import projects
from runs.actions import applying, steps
from runs.actions.applying import Claim
from runs.actions.change import Change
from runs.actions.planning import fail_run
from runs.actions.replanning import Recheck, back_to_review
from runs.engine.toolkit.applying import apply, complete
from runs.engine.toolkit.changes import ChangeSet, Drafted
from runs.engine.toolkit.errors import Outdated, ToolError
from runs.engine.toolkit.workspace import Workspace
from runs.models import Cause, Preview, Run, RunStatus
from runs.models.previews import change_set_in
from runs.state.history import RunHistory, overrides_of
from runs.state.previews import PreviewState, hash_of
from runs.state.standing_approvals import StandingLimits, has_run_unattended
from runs.state.stored_files import with_contents
from runs.worker.writer import Turns, Writer

_CLAIM_POLL = 0.05
# The change sets of this process stand in line for each workspace, and only the first one asks the database.
_lines: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)


class _Refused(ToolError):
    def __init__(self, cause: Cause) -> None:
        super().__init__(" ".join([cause.detail, *(change.message for change in cause.files)]).strip())
        self.cause = cause


async def apply_changes(
    writer: Writer,
    workspace: Workspace,
    drafted: Drafted,
    commit: Callable[[Change], Claim],
    last_check: Callable[[], None] = lambda: None,
) -> ChangeSet:
    """Claim the workspace, apply the changes and record that. It must not be cancelled.

    Returns the changes that stand. Raises ToolError if there are none, which is Outdated if the run is not to go on.
    """
    async with _lines[workspace.rules.root]:
        while (claim := await writer.submit(commit)) is Claim.BUSY and not writer.is_stopping:  # noqa: ASYNC110
            await asyncio.sleep(_CLAIM_POLL)
        if claim is not Claim.TAKEN:
            raise Outdated("The run was stopped before its changes were applied.")
        try:
            await asyncio.to_thread(last_check)
            made = await asyncio.to_thread(apply, workspace, drafted, _lease_check(writer))
        except ToolError as error:
            await writer.submit(partial(applying.abandon, reason=str(error)))
            raise
        await writer.submit(partial(applying.settle, made=made))
    return made


def _lease_check(writer: Writer) -> Callable[[], None]:
    """For the thread that writes files. It raises LeaseLost if this worker froze and has been replaced."""
    loop = asyncio.get_running_loop()

    def check() -> None:
        if not writer.lease.is_valid:  # any write renews the lease, unless another worker has taken it
            asyncio.run_coroutine_threadsafe(writer.submit(lambda c: None), loop).result()

    return check


def _finish(writer: Writer, coroutine: Coroutine[Any, Any, None]) -> Turns:
    """Give the coroutine turns until it ends. Nothing cancels it, not even a server that is stopping."""
    work = writer.launch(coroutine)

    def turn() -> bool:
        if writer.behind:
            writer.catch_up()
        return not work.is_done

    yield from writer.work(turn)
    work.result()


def complete_changes(writer: Writer, run: Run) -> Turns:
    """Complete the change set that a dead worker left half applied, whatever has become of the run since."""
    row = applying.under_way(run)
    drafted = with_contents(run.pk, change_set_in(row.changes if row else None))
    workspace = projects.scope_of(run).workspace

    def record(c: Change, made: ChangeSet, reason: str | None) -> None:
        if made.items:
            applying.settle(c, made)
        else:
            applying.abandon(c, reason)
        steps.recover(c)

    async def work() -> None:
        made, reason = ChangeSet(), None
        try:
            made = await asyncio.to_thread(complete, workspace, drafted, _lease_check(writer))
        except ToolError as error:
            reason = str(error)
        await writer.submit(partial(record, made=made, reason=reason))

    yield from _finish(writer, work())


def apply_preview(writer: Writer, run: Run, preview: Preview) -> Turns:
    """Apply an approved preview, or send the run back to review if that would no longer be what was approved."""
    scope = projects.scope_of(run)
    state = PreviewState(run, preview, RunHistory(run, scope))
    if hash_of(preview, state.rows) != preview.hash or state.changes != change_set_in(preview.changes):
        with writer.change() as c:
            if _is_still_wanted(c, preview):
                fail_run(c, "The stored preview is not the one that was approved, so nothing was applied.")
        return
    causes = list(filter(None, [state.refusal(overrides_of(preview.version)) or _lapse_of_standing(run, state)]))
    drafted, results = with_contents(run.pk, state.changes), state.results

    def last_check() -> None:
        """This runs under the claim, so no other run can change a file between it and the first byte."""
        if projects.scope_of(run).policy_file != scope.policy_file:
            raise Outdated("The policy changed just before the changes were to be applied.")
        if moved := results.moved(match_again=True):
            raise _Refused(Cause(trigger="files", files=moved))

    async def work() -> None:
        commit = partial(applying.commit_preview, preview=preview)
        try:
            await apply_changes(writer, scope.workspace, drafted, commit, last_check)
        except Outdated:
            return  # the next job looks at the run again
        except ToolError as error:
            causes.append(error.cause if isinstance(error, _Refused) else Cause(trigger="apply", detail=str(error)))

    if not causes:
        yield from _finish(writer, work())
    if causes:
        recheck = Recheck.of(run, scope, causes[0])
        with writer.change() as c:
            if _is_still_wanted(c, preview):
                back_to_review(c, recheck)


def _lapse_of_standing(run: Run, state: PreviewState) -> Cause | None:
    """A standing approval can end while its run waits for a worker, as it does while all runs are paused."""
    is_unseen = state.changes.items and has_run_unattended(run, run.version_id)
    reason = StandingLimits.of(run).why_void if is_unseen else None
    return Cause(trigger="standing", detail=reason) if reason else None


def _is_still_wanted(c: Change, preview: Preview) -> bool:
    return c.run.status == RunStatus.RUNNING and c.run.preview_id == preview.pk
