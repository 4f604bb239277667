"""The API's calls for the record."""

from typing import Any

from runs.access import reads_everything
from runs.api.base import ApiRequest, api
from runs.api.schemas import Problem
from runs.audit.exports import MEDIA_TYPE, download
from runs.downloads import Download
from runs.errors import Forbidden
from runs.models import Chain
from runs.state.run_state import get_run

_EXPORT: dict[str, Any] = {
    "tags": ["Record"],
    "response": {frozenset({401, 403, 404}): Problem},
    "openapi_extra": {"responses": {200: {"description": "JSON Lines", "content": {MEDIA_TYPE: {}}}}},
}


@api.get("/runs/{int:run_id}/export", summary="Export a run", **_EXPORT)
def export_run(request: ApiRequest, run_id: int) -> Download:
    """The run's signed record, with its content, for `agentui verify`."""
    return download(get_run(request.auth.user, run_id).chain)


@api.get("/system/export", summary="Export the system chain", **_EXPORT)
def export_system(request: ApiRequest) -> Download:
    """The signed record of users, tokens and policies. You must be able to read every project."""
    if not reads_everything(request.auth.user):
        raise Forbidden("forbidden", "Only someone who may read the whole installation can export this. Ask an admin.")
    return download(Chain.objects.get(name=Chain.SYSTEM))
