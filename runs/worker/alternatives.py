"""Planning with alternatives: the planner, with a previewer for each plan beside it, all under one lease."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from runs.actions import alternatives
from runs.actions.change import Change
from runs.actions.leases import LeaseLost
from runs.engine.llm.model import Ask
from runs.engine.planners.alternatives import Tried, look_first, search_plans
from runs.engine.planners.brief import Brief, PlanningFailed
from runs.engine.planners.model import Planning
from runs.engine.plans.schema import Plan
from runs.errors import Refusal
from runs.models import Run
from runs.state.alternatives import check_command
from runs.worker.model_calls import Asker
from runs.worker.planner import Answer, Planner
from runs.worker.trials import Trials
from runs.worker.writer import Turns, Writer


class AlternativesPlanner(Planner):
    """The search's `Workshop`. Each plan is stored as it comes, so after a crash only the rest are asked for."""

    def __init__(self, writer: Writer, run: Run) -> None:
        super().__init__(writer, run, None)
        self._command = check_command(run)
        self._trials = Trials(writer, self._command)
        self._unwritten: set[int] = set()

    def run(self) -> Turns:
        try:
            yield from super().run()
        finally:
            self._trials.close()

    def _turn(self) -> bool:
        if not self._trials.take_turn() or self._writer.is_stopping:
            self._work.cancel()
        return self._trials.is_previewing or super()._turn()

    async def _plan_and_check(self) -> Answer:
        if self._ask is None:
            raise PlanningFailed("Alternatives need a model. Set ANTHROPIC_API_KEY and restart.")
        if not self._brief.may_look:
            raise PlanningFailed(alternatives.PREVIEWS_OFF)
        count = self._run.wanted_plans
        opening = look_first(count, self._command)
        planning = await Planning.open(self._brief, self._scope, self._ask, self._context.call, opening)
        await search_plans(planning, count, self)
        return Answer()

    async def begin(self, parent: int, count: int) -> list[int]:
        rows = await self._writer.submit(partial(alternatives.begin, parent=parent, count=count))
        self._unwritten.update(row.number for row in rows if row.version_id is None and not row.has_ended)
        return [row.number for row in rows]

    async def try_out(self, number: int, brief: Brief, write: Callable[[Ask], Awaitable[Plan]]) -> Tried:
        async with asyncio.TaskGroup() as group:
            writing = group.create_task(self._store(number, brief, write))
            tried = await self._trials.end_of(number)
            writing.cancel()  # a plan that is pruned half written is not waited for
        return tried

    async def _store(self, number: int, brief: Brief, write: Callable[[Ask], Awaitable[Plan]]) -> None:
        if number not in self._unwritten:
            return
        assert self._model is not None
        ask = Asker(self._writer, self._model, None, self._series, alternative=number)
        try:
            checked = await self._checked(await write(ask), brief)
            keep = partial(alternatives.keep_plan, checked=checked, planner=self._model.name("planner"))
        except (PlanningFailed, Refusal, LeaseLost) as error:
            keep = partial(alternatives.give_up, error=str(error))
        with suppress(LeaseLost):
            await self._writer.submit(partial(keep, number=number))

    def _write(self, c: Change, answer: Answer) -> None:
        if c.run.alternatives.exists():
            alternatives.conclude(c, self._scope, answer.failure)
        else:
            super()._write(c, answer)  # the look has failed, or has ended in a question or a refusal
