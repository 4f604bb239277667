"""The API's calls for saved plans, and for their standing approvals."""

from ninja import Status
from ninja.params import functions as param

from runs.access import find_project
from runs.actions import saved_plans, standing_approvals
from runs.api.base import ApiRequest, api
from runs.api.recurring_schemas import (
    SavedEdit,
    SavedPlanList,
    SavedPlanOut,
    SavedPlanSummary,
    Saving,
    StandingApprovalList,
    StandingApprovalOut,
    StandingApproving,
    Starting,
)
from runs.api.routes import IDEMPOTENCY_KEY
from runs.api.schemas import PROBLEMS, Problem, RunOut
from runs.downloads import Download
from runs.errors import Refusal
from runs.state.saved_plans import download_version, get_saved_plan, saved_plans_of, version_of
from runs.state.standing_approvals import get_standing_approval, standing_approvals_of

_TAGS = ["Saved plans"]
_ONE = "/saved-plans/{int:plan_id}"
_VERSION = param.Query(None, description="By default the newest.")


@api.post("/saved-plans", response={201: SavedPlanOut, **PROBLEMS}, summary="Save a plan", tags=_TAGS)
def save_plan(request: ApiRequest, body: Saving) -> Status[SavedPlanOut]:
    """An exported file is a body for this call. A step uses an input as `${inputs.NAME}`."""
    if body.run is None:
        project = find_project(request.auth.user, body.project)
        saved = saved_plans.save_plan(request.auth, project, body.model_dump(exclude={"run", "project"}))
    elif body.plan is not None or body.task or body.project:
        raise Refusal("invalid_request", "With `run`, leave out `plan`, `task` and `project`.")
    else:
        saved = saved_plans.save_from_run(request.auth, body.run, body.name, body.inputs)
    return Status(201, SavedPlanOut.at(saved.version))


@api.get("/saved-plans", response={200: SavedPlanList, **PROBLEMS}, summary="List saved plans", tags=_TAGS)
def list_saved_plans(request: ApiRequest) -> SavedPlanList:
    return SavedPlanList(items=list(map(SavedPlanSummary.of, saved_plans_of(request.auth.user))))


@api.get(_ONE, response={200: SavedPlanOut, **PROBLEMS}, summary="Read a saved plan", tags=_TAGS)
def read_saved_plan(request: ApiRequest, plan_id: int, version: int | None = _VERSION) -> SavedPlanOut:
    return SavedPlanOut.at(version_of(get_saved_plan(request.auth.user, plan_id), version))


@api.put(_ONE, response={200: SavedPlanOut, **PROBLEMS}, summary="Edit a saved plan", tags=_TAGS)
def edit_saved_plan(request: ApiRequest, plan_id: int, body: SavedEdit) -> SavedPlanOut:
    """Saves a new version, which schedules then start, and which no earlier standing approval covers."""
    saved_plans.edit_saved_plan(request.auth, plan_id, body.version, body.model_dump(exclude={"version"}))
    return read_saved_plan(request, plan_id, None)


@api.delete(_ONE, response={204: None, **PROBLEMS}, summary="Remove a saved plan", tags=_TAGS)
def remove_saved_plan(request: ApiRequest, plan_id: int) -> Status[None]:
    """Its schedules must be removed first. Its standing approvals are revoked."""
    saved_plans.remove_saved_plan(request.auth, plan_id)
    return Status(204, None)


@api.get(
    f"{_ONE}/export",
    response=PROBLEMS,
    openapi_extra={
        "responses": {200: {"description": "A file", "content": {"application/json": {"schema": {"type": "object"}}}}}
    },
    summary="Export a saved plan",
    tags=_TAGS,
)
def export_saved_plan(request: ApiRequest, plan_id: int, version: int | None = _VERSION) -> Download:
    return download_version(version_of(get_saved_plan(request.auth.user, plan_id), version))


@api.post(f"{_ONE}/runs", response={201: RunOut, 429: Problem, **PROBLEMS}, summary="Start a saved plan", tags=_TAGS)
def start_saved_plan(
    request: ApiRequest, plan_id: int, body: Starting, key: str | None = IDEMPOTENCY_KEY
) -> Status[RunOut]:
    """No planner is asked. The run is previewed, and then waits for review unless standing approvals cover it."""
    run = saved_plans.start_saved_plan(request.auth, plan_id, body.inputs, body.version, key)
    return Status(201, RunOut.read_by(request.auth, run.pk))


@api.post(
    f"{_ONE}/standing-approvals",
    response={201: StandingApprovalOut, **PROBLEMS},
    summary="Give a standing approval",
    tags=_TAGS,
)
def give_standing_approval(request: ApiRequest, plan_id: int, body: StandingApproving) -> Status[StandingApprovalOut]:
    """It counts as your approval of each run of this version with these inputs, if the run's preview keeps to it."""
    approval = standing_approvals.give_standing_approval(
        request.auth, plan_id, body.version, body.inputs, body.until, body.paths, body.steps
    )
    return Status(201, StandingApprovalOut.of(get_standing_approval(request.auth.user, approval.pk)))


@api.get(
    "/standing-approvals",
    response={200: StandingApprovalList, **PROBLEMS},
    summary="List standing approvals",
    tags=_TAGS,
)
def list_standing_approvals(request: ApiRequest) -> StandingApprovalList:
    """Without those that were revoked, or that expired over 30 days ago. A requester sees none."""
    return StandingApprovalList(items=list(map(StandingApprovalOut.of, standing_approvals_of(request.auth.user))))


@api.post(
    "/standing-approvals/{int:approval_id}/revoke",
    response={200: StandingApprovalOut, **PROBLEMS},
    summary="Revoke a standing approval",
    tags=_TAGS,
)
def revoke_standing_approval(request: ApiRequest, approval_id: int) -> StandingApprovalOut:
    standing_approvals.revoke_standing_approval(request.auth, approval_id)
    return StandingApprovalOut.of(get_standing_approval(request.auth.user, approval_id))
