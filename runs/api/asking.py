"""The API's calls for the planner's question."""

from runs.actions import asking
from runs.api.base import ApiRequest, api
from runs.api.schemas import PROBLEMS, Answering, Disclosing, Problem, RunOut

_ANSWERS = {200: RunOut, **PROBLEMS}


@api.post("/runs/{int:run_id}/answer", response=_ANSWERS | {429: Problem}, summary="Answer the planner", tags=["Runs"])
def answer(request: ApiRequest, run_id: int, body: Answering) -> RunOut:
    """Answer the run's open `question`, with one of its choices or in your own words. The run is `planning` again.

    If the planner reads files and you may not start that, an answer in your own words waits until someone starts it.
    """
    asking.answer(request.auth, run_id, body.question, body.answer)
    return RunOut.read_by(request.auth, run_id)


@api.post("/runs/{int:run_id}/disclose", response=_ANSWERS, summary="Show a question or a reason", tags=["Review"])
def disclose(request: ApiRequest, run_id: int, body: Disclosing) -> RunOut:
    """Let the requester read the open question, or the reason for declining, that was written after a look at files."""
    asking.disclose(request.auth, run_id, body.event)
    return RunOut.read_by(request.auth, run_id)
