"""Answering a finding with one click."""

from django.http import HttpResponse
from django.shortcuts import render

from runs.access import Right, require
from runs.actions.guards import editable
from runs.engine.plans.edits import with_step
from runs.errors import Conflict
from runs.state.run_state import RunState
from runs.web.forms.runs import VersionForm
from runs.web.forms.step import StepForm
from runs.web.presenters.file_choices import allowed_files, named_file
from runs.web.presenters.fixes import Fixer
from runs.web.views.base import PageRequest, signed_in
from runs.web.views.editing import run_to_edit, save, step_of


def _gone(number: int) -> Conflict:
    return Conflict("wrong_state", f"That no longer fits step {number}, so nothing was saved. Look at the step again.")


@signed_in("POST")
def fix(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    run, _ = run_to_edit(request, run_id)
    plan = editable(run, VersionForm.read(request)["version"], "saved").plan
    step, state = step_of(plan, number), RunState(run)
    fixer = Fixer(state)
    offered = {each.key: each for f in state.report.findings if f.step == step.id for each in fixer.fixes(f)}
    if (chosen := offered.get(request.GET.get("key", ""))) is None:
        raise _gone(number)
    return save(request, run, with_step(plan, chosen.step.data()))


@signed_in("GET", "POST")
def files(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    """List the files that a field could name, or save the choice of one."""
    run, version = run_to_edit(request, run_id)
    # Even the names of files are more than a requester may learn without an approval.
    require(request.user, Right.SEE_ALL, run)
    step, state = step_of(version.plan, number), RunState(run)
    if request.method == "POST":
        chosen = StepForm(step, version.plan, state.scope, request.POST).apply(step)
        return save(request, run, with_step(version.plan, chosen))
    named = named_file(state.planned.get(number), request.GET.get("field", ""))
    if named is None:
        raise _gone(number)
    choices = allowed_files(state.scope.workspace, named, request.GET.get("query", ""))
    context = {"step": number, "named": named, "choices": choices}
    return render(request, "run/picks.html" if "query" in request.GET else "run/picker.html", context)
