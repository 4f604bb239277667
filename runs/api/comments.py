"""The API's calls for comments on steps and on plan documents."""

from ninja import Status
from pydantic import Field

from runs.actions.comments import comment_on, comment_on_document
from runs.api.base import ApiRequest, api
from runs.api.schemas import PROBLEMS, Comment, EventOut, Number
from runs.state.events import entries, events_of
from runs.state.run_state import get_run

_ANSWERS = {201: EventOut, **PROBLEMS}


class PassageComment(Comment):
    passage: str | None = Field(None, description="The words of the plan that it is about. Without them, all of it.")
    revision: Number | None = Field(None, description="The one that you read, if someone may have edited it since.")


@api.post(
    "/runs/{int:run_id}/steps/{int:step}/comments",
    response=_ANSWERS,
    summary="Comment on a step",
    tags=["Review"],
)
def comment_on_step(request: ApiRequest, run_id: int, step: int, body: Comment) -> Status[EventOut]:
    """Reviewers see it at the step, and the planner is told of it. Answers with its event."""
    return _created(request, run_id, comment_on(request.auth, run_id, step, body.comment or ""))


@api.post(
    "/runs/{int:run_id}/calls/{key}/comments",
    response=_ANSWERS,
    summary="Comment on a plan document",
    tags=["Outside agents"],
)
def comment_on_plan(request: ApiRequest, run_id: int, key: str, body: PassageComment) -> Status[EventOut]:
    """Reviewers see it at its passage. If the plan is sent back, the agent gets both. Answers with its event."""
    seq = comment_on_document(request.auth, run_id, key, body.comment or "", body.passage or "", seen=body.revision)
    return _created(request, run_id, seq)


def _created(request: ApiRequest, run_id: int, seq: int) -> Status[EventOut]:
    [entry] = entries(events_of(get_run(request.auth.user, run_id)).filter(seq=seq))
    return Status(201, EventOut(**vars(entry)))
