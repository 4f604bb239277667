"""Planning one run."""

import asyncio
import logging

from runs import installation
from runs.actions import planning
from runs.actions.calls import charge_lost
from runs.actions.leases import LeaseLost, release
from runs.actions.steps import MAX_CRASHES
from runs.actions.versions import Draft
from runs.engine.planners.brief import Brief, PlanningFailed
from runs.engine.planners.model import plan_with_model
from runs.engine.planners.offline import plan_offline
from runs.engine.toolkit.errors import ToolError
from runs.errors import Refusal
from runs.models import Kind, Run, RunStatus, Version
from runs.queries.events import entries, events_of
from runs.queries.sentences import CONTENT_IN_SENTENCES, remark, sentence
from runs.worker.asking import Asker, current_model
from runs.worker.writer import Writer, draining

logger = logging.getLogger("agentui")


class Planner:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._model = current_model()
        run = Run.objects.get(pk=writer.lease.run_id)
        self._work = writer.launch(self._draft(_brief(run), run))

    def run(self) -> None:
        try:
            self._writer.work(self._turn)
        finally:
            self._work.cancel()

    async def _draft(self, brief: Brief, run: Run) -> Draft | str:
        """The plan, or why there is none."""
        if run.crashes >= MAX_CRASHES:
            return f"The planner's worker died {run.crashes} times in a row. The server's log may say why."
        try:
            scope = installation.scope()
            if scope.policy_file.error:
                return scope.policy_file.error
            if self._model:
                ask = Asker(self._writer, self._model, None, f"plan {run.status_since.isoformat()}")
                plan = await plan_with_model(brief, scope, ask)
            else:
                plan = await asyncio.to_thread(plan_offline, brief, scope)
            return await asyncio.to_thread(Draft.of, plan.data())
        except (PlanningFailed, ToolError, Refusal, LeaseLost) as error:
            return str(error)
        except Exception as error:
            logger.exception("Planning run %s failed.", run.pk)
            return f"Planning failed unexpectedly ({type(error).__name__}). The server's log has the details."

    def _turn(self) -> bool:
        if self._writer.behind:
            self._writer.catch_up()
            if not Run.objects.filter(pk=self._writer.lease.run_id, status=RunStatus.PLANNING).exists():
                self._work.cancel()
        if draining.value:
            self._work.cancel()
        if not self._work.is_done:
            return True
        result = self._work.result()
        with self._writer.change() as c:
            charge_lost(c)
            # The answer counts only if the run has not moved on meanwhile.
            if c.run.status == RunStatus.PLANNING and result is not None:
                c.run.crashes = 0
                if isinstance(result, Draft):
                    planning.propose(c, result, self._model.name("planner") if self._model else Version.OFFLINE)
                else:
                    planning.give_up(c, result)
            release(c, due_at=c.now if c.run.status == RunStatus.PLANNING else None)
        return False


def _brief(run: Run) -> Brief:
    if run.version is None:
        return Brief(run.task.value)
    *earlier, request = entries(events_of(run, Kind.PLAN_EDITED, Kind.REVISION_REQUESTED), only=CONTENT_IN_SENTENCES)
    history = tuple(f"- {sentence(entry)}. {remark(entry)}".strip() for entry in earlier)
    return Brief(run.task.value, run.plan, remark(request), history)
