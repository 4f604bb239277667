"""Testing a search's judge on its examples, before anyone approves the search."""

import logging

from runs.actions.change import Change
from runs.actions.leases import LeaseLost
from runs.actions.versions import to_review
from runs.engine.checks.planned import PlannedCall
from runs.engine.llm.model import ModelError
from runs.engine.toolkit.errors import ToolError
from runs.engine.tools.judge_trial import JudgedExample, try_judge
from runs.engine.values import JsonObject, shorten
from runs.models import EventKind, Run
from runs.models.payloads import JudgeData
from runs.worker.planning_job import PlanningJob
from runs.worker.writer import Writer

logger = logging.getLogger("agentui")


class JudgeTrial(PlanningJob[JsonObject]):
    def __init__(self, writer: Writer, run: Run, asked: JudgeData) -> None:
        super().__init__(writer, run)
        self._asked = asked
        self._call = PlannedCall.planned(run.plan.by_id[asked.step], self._scope)

    async def _answer(self) -> JsonObject:
        try:
            return _verdict(await try_judge(self._call.args, self._ask))
        except (ToolError, ModelError, LeaseLost) as error:
            reason = str(error)
        except Exception as error:
            logger.exception("The test of a judge in run %s broke.", self._run.pk)
            reason = f"It broke unexpectedly ({type(error).__name__})."
        return {"passed": False, "summary": f"The judge could not be tested. {reason}", "lines": []}

    def _write(self, c: Change, answer: JsonObject) -> None:
        c.record(EventKind.JUDGE_TESTED, self._asked.model_dump(), trial=answer)
        to_review(c)


def _verdict(trials: list[JudgedExample]) -> JsonObject:
    wrong, unscored = sum(each.misranked for each in trials), sum(each.score is None for each in trials)
    summary = f"The judge ranks all {len(trials)} examples correctly."
    if wrong:
        summary = f"The judge ranks {wrong} of {len(trials)} examples wrongly, so the search may cut its good branches."
    elif unscored:
        summary = f"The judge gave no score to {unscored} of {len(trials)} examples."
    lines = [
        f"{'Good' if each.good else 'Bad'} example “{shorten(each.text)}”: {each.verdict or 'unscored'}. {each.why}"
        for each in trials
    ]
    return {"passed": not (wrong or unscored), "summary": summary, "lines": lines}
