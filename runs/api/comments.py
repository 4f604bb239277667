"""The API's calls for comments on steps."""

from ninja import Status

from runs.actions.comments import comment_on
from runs.api.base import ApiRequest, api
from runs.api.schemas import Comment, EventOut, Problem
from runs.state.events import entries, events_of
from runs.state.run_state import get_run


@api.post(
    "/runs/{int:run_id}/steps/{int:step}/comments",
    response={201: EventOut, frozenset({401, 403, 404, 409, 413, 422, 507}): Problem},
    summary="Comment on a step",
    tags=["Review"],
)
def comment_on_step(request: ApiRequest, run_id: int, step: int, body: Comment) -> Status[EventOut]:
    """Reviewers see it at the step, and the planner is told of it. Answers with its event."""
    seq = comment_on(request.auth, run_id, step, body.comment or "")
    [entry] = entries(events_of(get_run(request.auth.user, run_id)).filter(seq=seq))
    return Status(201, EventOut(**vars(entry)))
