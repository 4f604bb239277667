"""Confirming all the waiting steps of a run from one page. It is not live, so what it shows is what it confirms."""

from django.http import HttpResponse
from django.shortcuts import redirect

from runs.access import Right, Rights, own_work, require
from runs.actions.decisions import confirm_together
from runs.errors import Conflict
from runs.state.run_state import RunState, get_run, title_of
from runs.web.forms.runs import ConfirmTogetherForm
from runs.web.presenters.confirmations import confirmations
from runs.web.views.base import PageRequest, show, signed_in


@signed_in("GET", "POST")
def confirm(request: PageRequest, run_id: int) -> HttpResponse:
    require(request.user, Right.DECIDE, get_run(request.user, run_id))
    refusal, comment = "", ""
    if request.method == "POST":
        form = ConfirmTogetherForm.read(request)
        try:
            confirm_together(request.person, run_id, form["attempts"], form["comment"], form["version"])
            return redirect("run", run_id)
        except Conflict as conflict:
            refusal, comment = conflict.message, form["comment"]
    state = RunState(get_run(request.user, run_id))
    run = state.run
    context = confirmations(state, Rights.of(request.user, run, state.scope.policy)) | {
        "run": run_id,
        "title": title_of(run),
        "version": run.version.number if run.version else 0,
        "barred": state.workspace_notice or own_work(request.user, run, state.scope.policy),
        "refusal": refusal,
        "comment": comment,
    }
    return show(request, "run/confirm.html", context, status=409 if refusal else 200)
