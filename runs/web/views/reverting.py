"""Reverting a run, and downloading its changes as a patch."""

from django.http import HttpResponse

from runs.actions import reverting
from runs.actions.guards import editable
from runs.downloads import Download
from runs.errors import Conflict
from runs.state.patches import download_patch
from runs.state.run_state import RunState, get_run
from runs.web.forms.runs import VersionForm
from runs.web.presenters.reverts import blocked_files
from runs.web.views.base import PageRequest, go_to, signed_in
from runs.web.views.editing import run_to_edit, saved_as


@signed_in("POST")
def revert(request: PageRequest, run_id: int) -> HttpResponse:
    run = reverting.revert(request.person, run_id)
    return go_to(request, "run", run.pk)


@signed_in("POST")
def leave_out(request: PageRequest, run_id: int) -> HttpResponse:
    """Leave out the blocked file whose key is `file`, or without one all that are blocked."""
    run, _ = run_to_edit(request, run_id)
    seen = editable(run, VersionForm.read(request)["version"], "saved").number
    paths = [each.path for each in blocked_files(RunState(run)) if request.GET.get("file", each.key) == each.key]
    if not paths:
        raise Conflict("wrong_state", "That file is no longer blocked, so nothing was saved.")
    return saved_as(request, run, reverting.leave_out(request.person, run_id, seen, paths))


@signed_in("GET")
def patch(request: PageRequest, run_id: int) -> Download:
    state = RunState(get_run(request.user, run_id))
    return download_patch(state, "preview" if request.GET.get("of") == "preview" else "changes")
