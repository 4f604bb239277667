"""Changing a whole plan as JSON."""

import json

from django.http import HttpResponse
from django.shortcuts import redirect, render

from runs import installation
from runs.access import Right, require
from runs.actions.guards import editable
from runs.actions.review import edit_plan
from runs.engine.plans.diff import PlanDiff, diff_plans
from runs.engine.plans.reader import read_plan
from runs.engine.plans.unreadable import Unreadable
from runs.errors import Conflict, Refusal, Stale
from runs.models import Run
from runs.queries.past import Past
from runs.queries.runs import get_run
from runs.web.base import Request, posted_number, show, signed_in
from runs.web.editing import check_typed, run_to_edit


@signed_in("GET", "POST")
def as_json(request: Request, run_id: int) -> HttpResponse:
    if request.method != "POST":
        return _open(request, run_id)
    if "check" not in request.GET:
        return _save(request, run_id)
    run, _ = run_to_edit(request, run_id)
    checked = check_typed(Past(run, installation.scope()), lambda: request.POST.get("plan", ""))
    return render(request, "run/checked.html", checked)


def _open(request: Request, run_id: int) -> HttpResponse:
    run = get_run(request.user, run_id)
    require(request.user, Right.EDIT, run)
    text = json.dumps(run.plan.data(), indent=2, ensure_ascii=False)
    shown = {"run": run_id, "version": run.version.number if run.version else 0, "text": text}
    try:
        editable(run)
    except Conflict as conflict:
        # The browser may hold a draft, and this page is the only way to it.
        return show(request, "run/json.html", shown | {"closed": conflict.message}, status=conflict.status)
    return show(request, "run/json.html", shown)


def _save(request: Request, run_id: int) -> HttpResponse:
    text, number = request.POST.get("plan", ""), posted_number(request, "version")
    try:
        edit_plan(request.person, run_id, number, text)
    except Refusal as refusal:
        typed = {"run": run_id, "version": number, "text": text, "message": refusal.message}
        if isinstance(refusal, Stale):
            mine = _own_changes(get_run(request.user, run_id), number, text)
            typed |= {"version": refusal.version, "stale": refusal, "mine": mine}
        return show(request, "run/json.html", typed, status=refusal.status)
    return redirect("run", run_id)


def _own_changes(run: Run, number: int, text: str) -> PlanDiff | None:
    edited = run.versions.filter(number=number).first()
    try:
        return diff_plans(edited.plan, read_plan(text)) if edited else None
    except Unreadable:
        return None
