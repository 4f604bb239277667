"""Changing a whole plan as JSON."""

import json

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from runs import projects
from runs.access import Right, require
from runs.actions.guards import editable
from runs.actions.review import edit_plan
from runs.engine.plans.diff import PlanDiff, diff_plans
from runs.engine.plans.reader import read_plan
from runs.engine.plans.unreadable import Unreadable
from runs.engine.values import JsonObject
from runs.errors import Conflict, Refusal
from runs.models import Run
from runs.state.history import RunHistory
from runs.state.run_state import get_run
from runs.state.seen import changes_since
from runs.web.forms.runs import PlanTextForm, SavePlanTextForm
from runs.web.views.base import PageRequest, show, signed_in
from runs.web.views.editing import check_typed, run_to_edit


@signed_in("GET", "POST")
def as_json(request: PageRequest, run_id: int) -> HttpResponse:
    if request.method != "POST":
        return _open(request, run_id)
    if "check" not in request.GET:
        return _save(request, run_id)
    run, _ = run_to_edit(request, run_id)
    checked = check_typed(RunHistory(run, projects.scope_of(run)), lambda: PlanTextForm.read(request)["plan"])
    return render(request, "run/checked.html", checked)


def _open(request: PageRequest, run_id: int) -> HttpResponse:
    run = get_run(request.user, run_id)
    require(request.user, Right.EDIT, run)
    text = json.dumps(run.plan.data(), indent=2, ensure_ascii=False)
    context = {"run": run_id, "version": run.version.number if run.version else 0, "text": text}
    try:
        editable(run)
    except Conflict as conflict:
        # The page is still shown, because the browser may hold unsaved text that can be reached only here.
        return show(request, "run/json.html", context | {"closed": conflict.message}, status=conflict.status)
    return show(request, "run/json.html", context)


def _save(request: PageRequest, run_id: int) -> HttpResponse:
    form = SavePlanTextForm.read(request)
    text, opened = form["plan"], form["version"]
    try:
        saved = edit_plan(request.person, run_id, form["replace"] or opened, text)
    except Refusal as refusal:
        typed = {"run": run_id, "version": opened, "text": text, "message": refusal.message}
        return show(request, "run/json.html", typed | _conflict(request, run_id, opened, text), status=refusal.status)
    return redirect(f"{reverse('run', args=[run_id])}#saved-{saved}-from-{opened}")


def _conflict(request: PageRequest, run_id: int, opened: int, text: str) -> JsonObject:
    """What saving the text would undo. It is shown whatever the save was refused for."""
    run = get_run(request.user, run_id)
    if run.version is None or run.version.number == opened or not run.is_editable:
        return {}
    _, theirs = changes_since(run, opened)
    return {"newer": run.version.number, "theirs": theirs, "mine": _own_changes(run, opened, text)}


def _own_changes(run: Run, number: int, text: str) -> PlanDiff | None:
    edited = run.versions.filter(number=number).first()
    try:
        return diff_plans(edited.plan, read_plan(text)) if edited else None
    except Unreadable:
        return None
