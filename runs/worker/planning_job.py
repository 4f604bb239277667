"""What the jobs of the planning queue share: work whose answer counts only if the run still waits for it."""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

from runs import projects
from runs.actions.calls import charge_lost
from runs.actions.change import Change
from runs.actions.leases import release
from runs.models import Run, RunStatus
from runs.worker.model_calls import Asker, current_model
from runs.worker.writer import Turns, Writer

A = TypeVar("A")


class PlanningJob(ABC, Generic[A]):
    def __init__(self, writer: Writer, run: Run) -> None:
        self._writer, self._run = writer, run
        # Even with no look of its own, a model may be told a plan that quotes what an earlier look has read.
        writer.restricts = run.wants_preview
        self._model = current_model()
        self._scope = projects.scope_of(run).for_run(execute=run.execute)
        self._series = f"plan {run.status_since.isoformat()}"
        self._ask = Asker(writer, self._model, None, self._series) if self._model else None

    @abstractmethod
    async def _answer(self) -> A:
        """Work out the answer. This runs on the event loop, so it must not use the database."""

    @abstractmethod
    def _write(self, c: Change, answer: A) -> None: ...

    def run(self) -> Turns:
        self._work = self._writer.launch(self._answer())
        try:
            yield from self._writer.work(self._turn)
        finally:
            self._work.cancel()

    def _turn(self) -> bool:
        if self._writer.is_working(self._work, Run.objects.filter(status=RunStatus.PLANNING)):
            return True
        answer = self._work.result()
        with self._writer.change() as c:
            charge_lost(c)
            release(c, due_at=c.now)
            if c.run.status == RunStatus.PLANNING and answer is not None and c.run.is_workspace_served:
                c.run.crashes = 0
                self._write(c, answer)
        return False
