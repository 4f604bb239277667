"""Takes each alternative that has a plan through its preview, the check and its measuring."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from datetime import datetime

from runs import projects
from runs.actions import alternatives
from runs.actions.change import Change
from runs.actions.previews import Ending, record_end
from runs.actions.versions import CheckedPlan
from runs.engine.planners.alternatives import Tried, checking
from runs.engine.toolkit.changes import ChangeSet
from runs.models import Alternative, Preview, PreviewStatus, Run
from runs.models.previews import change_set_in
from runs.state.alternatives import is_searching
from runs.state.measuring import as_tried, measure
from runs.worker.previewer import Previewer
from runs.worker.writer import Turns, Writer


class _SidePreviewer(Previewer):
    """One of several previewers of a run. The run's lease, and what becomes of the run, are left to the search."""

    def __init__(self, writer: Writer, run: Run, preview: Preview, base: ChangeSet, alternative: int) -> None:
        super().__init__(writer, run, preview, base)
        self._alternative = alternative

    def _let_go(self, c: Change, wake_at: datetime | None, ending: Callable[[Change], None] | None) -> None:
        if ending:
            ending(c)

    def _end(self, c: Change, ending: Ending, *, has_failed: bool) -> None:
        record_end(c, self._preview, ending, has_failed=has_failed)


class Trials:
    """What is done next is read from an alternative's row each time, so it makes no difference who did the rest."""

    def __init__(self, writer: Writer, check: str) -> None:
        self._writer, self._check = writer, check
        self._awaited: dict[int, Future[Tried]] = {}
        self._previewers: dict[int, Turns] = {}

    async def end_of(self, number: int) -> Tried:
        future: Future[Tried] = Future()
        future.set_running_or_notify_cancel()
        self._awaited[number] = future
        self._writer.request_turn()
        return await asyncio.wrap_future(future)

    @property
    def is_previewing(self) -> bool:
        return bool(self._previewers)

    def take_turn(self) -> bool:
        """Returns False if the search is found to be no longer wanted."""
        for number, turns in list(self._previewers.items()):
            if next(turns, turns) is turns:
                del self._previewers[number]
        if self._writer.is_stopping or not (idle := self._awaited.copy().keys() - self._previewers.keys()):
            return True
        run = Run.objects.with_details().get(pk=self._writer.lease.run_id)
        if not (is_searching(run) and run.is_workspace_served):
            return False
        for row in run.alternatives.filter(number__in=idle).with_details():
            if row.has_ended:
                tried = as_tried(run, row)
                self._awaited.pop(row.number).set_result(tried)
            elif row.preview:
                self._advance(run, row, row.preview)
                self._writer.request_turn()
        return True

    def _advance(self, run: Run, row: Alternative, preview: Preview) -> None:
        check = row.check_preview
        if (current := check or preview).status == PreviewStatus.RUNNING:
            base = change_set_in(preview.changes if check else None)
            self._previewers[row.number] = _SidePreviewer(self._writer, run, current, base, row.number).run()
        elif self._check and not check and preview.status == PreviewStatus.READY:
            checked = CheckedPlan.of(checking(self._check), projects.scope_of(run))
            with self._writer.change() as c:
                alternatives.begin_check(c, row.number, checked)
        else:
            measured = measure(run, row, self._check)
            with self._writer.change() as c:
                alternatives.keep_measure(c, row.number, measured)

    def close(self) -> None:
        for turns in self._previewers.values():
            turns.close()
