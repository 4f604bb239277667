"""The API's calls for what a run has changed in the workspace."""

from ninja import Status
from ninja.params import functions as param

from runs.actions import reverting
from runs.api.base import ApiRequest, api
from runs.api.schemas import Problem, RunOut
from runs.downloads import Download
from runs.state.patches import MEDIA_TYPE, Which, download_patch
from runs.state.run_state import RunState, get_run

_OF = param.Query("changes", description="`changes` for what the run has applied, or `preview` for its preview's.")


@api.post(
    "/runs/{int:run_id}/revert",
    response={201: RunOut, frozenset({401, 403, 404, 409, 422, 429, 507}): Problem},
    summary="Revert a run",
    tags=["Runs"],
)
def revert(request: ApiRequest, run_id: int) -> Status[RunOut]:
    """Makes a new run, with a preview, that puts back the files which this one changed. It needs its own approval."""
    run = reverting.revert(request.auth, run_id)
    return Status(201, RunOut.read_by(request.auth, run.pk))


@api.get(
    "/runs/{int:run_id}/patch",
    response={frozenset({401, 403, 404, 409, 422}): Problem},
    openapi_extra={"responses": {200: {"description": "A patch", "content": {MEDIA_TYPE: {}}}}},
    summary="Download a patch",
    tags=["Runs"],
)
def read_patch(request: ApiRequest, run_id: int, of: Which = _OF) -> Download:
    """The changes to files, for `git apply`. It is refused if it would hold a secret."""
    return download_patch(RunState(get_run(request.auth.user, run_id)), of)
