"""Changing a plan: one step in a form, or the whole as JSON."""

import json

from django.http import HttpResponse
from django.shortcuts import redirect, render

from runs import installation
from runs.access import Right, require
from runs.actions.review import edit_plan, editable
from runs.engine.plans.schema import Plan, Step
from runs.engine.values import JsonObject
from runs.errors import Conflict, Refusal, Stale
from runs.models import Run, Version
from runs.queries.past import Past
from runs.queries.runs import get_run
from runs.web.base import Request, posted_number, show, signed_in
from runs.web.step_form import StepForm


def _editable(request: Request, run_id: int) -> tuple[Run, Version]:
    run = get_run(request.user, run_id)
    require(request.user, Right.EDIT, run)
    return run, editable(run)


def _step_of(plan: Plan, number: int) -> Step:
    found = [step for step in plan.steps if step.id == number]
    if len(found) != 1:
        fault = "is in the plan twice. Edit the plan as JSON" if found else "is no longer in the plan"
        raise Conflict("wrong_state", f"Step {number} {fault}.")
    return found[0]


def _save(request: Request, run: Run, plan: JsonObject) -> HttpResponse:
    version = edit_plan(request.person, run.pk, posted_number(request, "version"), plan)
    return (
        render(request, "run/seen.html", {"version": version, "oob": True}) if request.htmx else redirect("run", run.pk)
    )


@signed_in("GET", "POST")
def step_form(request: Request, run_id: int, number: int | None = None) -> HttpResponse:
    """With no number, for a new step. Choosing another tool posts the form, and gets it back with other fields."""
    run, current = _editable(request, run_id)
    opened = run.versions.filter(number=posted_number(request, "opened")).first() if "opened" in request.POST else None
    opened = opened or current
    scope = installation.scope()
    past = Past(run, scope)
    fresh = Step(id=past.history(for_next_version=True).next_id, tool="read_file")
    step = fresh if number is None else _step_of(opened.plan, number)
    form = StepForm(step, current.plan, scope, request.POST)
    if "estimate" in request.GET:
        return render(request, "search/estimate.html", {"estimate": form.forecast()})
    if request.method != "POST" or "redraw" in request.GET:
        findings = [f for f in past.report.findings if f.step == step.id and f.blocks and form.tool_name == step.tool]
        shown = {"form": form, "opened": opened.number, "is_new": number is None, "findings": findings}
        return render(request, "run/step_form.html", shown | {"estimate": form.forecast()})
    editable(run, posted_number(request, "version"), "saved")
    changed = form.apply(step if number is None else _step_of(current.plan, number))
    others = [each.data() for each in current.plan.steps if each.id != step.id]
    return _save(request, run, current.plan.data() | {"steps": [*others, changed]})


@signed_in("POST")
def remove_step(request: Request, run_id: int, number: int) -> HttpResponse:
    run, _ = _editable(request, run_id)
    plan = editable(run, posted_number(request, "version"), "removed").plan
    removed = _step_of(plan, number)
    steps = []
    for step in plan.steps:
        # What waited for the step now waits for what it waited for, so the order of the rest holds.
        needs = {*step.depends_on, *removed.depends_on} - {step.id} if number in step.depends_on else {*step.depends_on}
        steps += [step.data() | {"depends_on": sorted(needs - {number})}] if step is not removed else []
    return _save(request, run, plan.data() | {"steps": steps, "result": None if plan.result == number else plan.result})


@signed_in("GET", "POST")
def as_json(request: Request, run_id: int) -> HttpResponse:
    if request.method != "POST":
        _, version = _editable(request, run_id)
        text = json.dumps(version.plan.data(), indent=2, ensure_ascii=False)
        return show(request, "run/json.html", {"run": run_id, "version": version.number, "text": text})
    text, number = request.POST.get("plan", ""), posted_number(request, "version")
    try:
        edit_plan(request.person, run_id, number, text)
    except Refusal as refusal:
        stale = refusal if isinstance(refusal, Stale) else None
        typed = {"run": run_id, "version": stale.version if stale else number, "text": text}
        return show(
            request, "run/json.html", typed | {"message": refusal.message, "stale": stale}, status=refusal.status
        )
    return redirect("run", run_id)
