"""Planning one run: its first plan, a revision, or a replan."""

import asyncio
import logging
from dataclasses import dataclass, replace

from runs.actions import asking, planning, replanning
from runs.actions.change import Change
from runs.actions.leases import LeaseLost
from runs.actions.steps import MAX_CRASHES
from runs.actions.versions import CheckedPlan
from runs.engine.llm.model import OverBudget, Unavailable
from runs.engine.planners.brief import Brief, Declined, PlanningFailed, Question, Unclear
from runs.engine.planners.looking import look_tools
from runs.engine.planners.masks import with_masks_withheld
from runs.engine.planners.model import plan_with_model
from runs.engine.planners.offline import plan_offline
from runs.engine.planners.prompts import assignment
from runs.engine.planners.remaining import with_failed_steps_copied
from runs.engine.plans.schema import Plan
from runs.engine.toolkit.errors import ToolError
from runs.engine.values import Json
from runs.errors import Refusal
from runs.models import Cause, Run, Version
from runs.state.briefs import brief_of
from runs.state.previews import failure_in
from runs.worker.context import Context
from runs.worker.planning_job import PlanningJob
from runs.worker.writer import Writer

logger = logging.getLogger("agentui")
_FIX_THE_COPY = "Finished steps are kept, and what failed has been copied. Fix the copy, or approve it to try again."


@dataclass(frozen=True)
class Answer:
    checked: CheckedPlan | None = None
    failure: str = ""
    model_error: BaseException | None = None
    question: Question | None = None
    is_declined: bool = False
    copies: CheckedPlan | None = None  # for a replan that failed: the plan with its failed steps copied


class Planner(PlanningJob[Answer]):
    def __init__(self, writer: Writer, run: Run, trigger: str | None) -> None:
        """`trigger` says why the run came back to the planner. It is None for a first plan and for a revision."""
        super().__init__(writer, run)
        self._failed_preview = failure_in(run.preview) if trigger == "preview" and run.preview else None
        self._cause = replanning.failure_of(run) if trigger and not self._failed_preview else None
        self._brief = brief_of(run, self._scope, trigger)
        self._context = Context.of_planner(self._scope, look_tools(self._brief, self._scope), writer, run)

    async def _answer(self) -> Answer:
        answer = await self._try_to_plan()
        if answer.checked or not self._cause or isinstance(answer.model_error, Unavailable | OverBudget):
            return answer
        return replace(answer, copies=await asyncio.to_thread(self._checked_copies, answer.failure))

    async def _try_to_plan(self) -> Answer:
        try:
            self._require_chance(self._run)
            return await self._plan_and_check()
        except Unclear as unclear:
            return Answer(failure=str(unclear), question=unclear.question)
        except Declined as reason:
            return Answer(failure=str(reason), is_declined=True)
        except PlanningFailed as error:
            return Answer(failure=str(error), model_error=error.__cause__)
        except (ToolError, Refusal, LeaseLost) as error:
            return Answer(failure=str(error))
        except Exception as error:
            logger.exception("Planning run %s failed.", self._run.pk)
            return Answer(failure=f"Planning failed unexpectedly ({type(error).__name__}). The server's log says more.")

    def _require_chance(self, run: Run) -> None:
        if run.crashes >= MAX_CRASHES:
            raise PlanningFailed(f"The planner's worker died {run.crashes} times in a row. The log may say why.")
        if self._scope.policy_file.error:
            raise PlanningFailed(self._scope.policy_file.error)

    async def _plan_and_check(self) -> Answer:
        return Answer(await self._checked(await self._plan(), self._brief))

    async def _checked(self, written: Plan, brief: Brief) -> CheckedPlan:
        plan = await asyncio.to_thread(with_masks_withheld, written, brief, has_read_mask=self._context.has_hidden)
        return await asyncio.to_thread(self._check, plan)

    async def _plan(self) -> Plan:
        if self._ask:
            return await plan_with_model(self._brief, self._scope, self._ask, self._context.call)
        if self._cause:
            return await asyncio.to_thread(self._copies, _FIX_THE_COPY)
        return await asyncio.to_thread(plan_offline, self._brief, self._scope)

    def _copies(self, explanation: str) -> Plan:
        assert self._brief.previous is not None
        assert self._brief.history is not None
        return with_failed_steps_copied(self._brief.previous, self._brief.history, self._scope, explanation)

    def _check(self, plan: Json) -> CheckedPlan:
        return CheckedPlan.of(plan, self._scope, self._brief.history, self._brief.previous)

    def _checked_copies(self, failure: str) -> CheckedPlan | None:
        """The finished steps must not be wasted because the planner failed, so a person gets a plan to go on from.

        Returns None if that would pass a plan's limits.
        """
        try:
            return self._check(self._copies(f"The planner gave no new plan. {failure} {_FIX_THE_COPY}").data())
        except (Refusal, ValueError):
            return None

    def _write(self, c: Change, answer: Answer) -> None:
        planner = self._model.name("planner") if self._model else Version.OFFLINE
        if self._cause:
            self._write_replan(c, answer, self._cause, planner)
        elif answer.checked and self._failed_preview:
            planning.mend(c, answer.checked, self._failed_preview, planner, assignment(self._brief))
        elif answer.checked:
            planning.propose(c, answer.checked, planner)
        elif answer.question and c.run.version is None:
            asking.ask(c, answer.question)
        elif answer.is_declined and c.run.version is None:
            asking.decline(c, answer.failure)
        else:  # A plan that the run already has is kept, and its reviewer reads the question or the reason.
            planning.give_up(c, answer.failure, has_question=answer.question is not None)

    def _write_replan(self, c: Change, answer: Answer, cause: Cause, planner: str) -> None:
        told = assignment(self._brief) if self._model else None
        if isinstance(answer.model_error, Unavailable):
            replanning.put_off(c, f"{cause.detail} The rest has not been planned again yet. {answer.failure}")
        elif isinstance(answer.model_error, OverBudget):
            planning.fail_run(c, f"{cause.detail} It cannot be replanned. {answer.failure}")
        elif answer.checked:
            replanning.replan(c, answer.checked, cause, planner, told)
        elif answer.copies:
            replanning.replan(c, answer.copies, cause, "", told)
        else:
            planning.fail_run(c, f"{cause.detail} It cannot be replanned: that would pass a plan's limits.")
