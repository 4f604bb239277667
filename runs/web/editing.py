"""Changing a plan: one step in a form, or the whole as JSON. What is typed can be checked without being saved."""

import json
from collections.abc import Callable

from django.http import HttpResponse
from django.shortcuts import redirect, render

from runs import installation
from runs.access import Right, require
from runs.actions.review import edit_plan, editable
from runs.actions.versions import Draft
from runs.engine.plans.diff import PlanDiff, collisions, diff_plans
from runs.engine.plans.edits import with_step, without_step
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan, Step
from runs.engine.plans.syntax import Unreadable
from runs.engine.values import Json, JsonObject
from runs.errors import Conflict, Refusal, Stale
from runs.models import Run, Version
from runs.queries.past import Past
from runs.queries.runs import get_run
from runs.web.base import Request, posted_number, show, signed_in
from runs.web.step_form import StepForm


def run_to_edit(request: Request, run_id: int) -> tuple[Run, Version]:
    run = get_run(request.user, run_id)
    require(request.user, Right.EDIT, run)
    return run, editable(run)


def step_of(plan: Plan, number: int) -> Step:
    found = [step for step in plan.steps if step.id == number]
    if len(found) != 1:
        fault = "is in the plan twice. Edit the plan as JSON" if found else "is no longer in the plan"
        raise Conflict("wrong_state", f"Step {number} {fault}.")
    return found[0]


def save(request: Request, run: Run, plan: JsonObject) -> HttpResponse:
    version = edit_plan(request.person, run.pk, posted_number(request, "version"), plan)
    return (
        render(request, "run/seen.html", {"version": version, "oob": True}) if request.htmx else redirect("run", run.pk)
    )


def _opened(request: Request, run: Run, current: Version, number: int | None) -> Version:
    """The version whose values the form was filled with. A form on a card has those that its page has seen."""
    name = next((name for name in ("opened", "version") if name in request.POST), None)
    found = run.versions.filter(number=posted_number(request, name)).first() if name else None
    return found if found and (number is None or number in found.plan.by_id) else current


@signed_in("GET", "POST")
def step_form(request: Request, run_id: int, number: int | None = None) -> HttpResponse:
    """With no number, for a new step. Choosing another tool posts the form, and gets it back with other fields."""
    run, current = run_to_edit(request, run_id)
    opened, past = _opened(request, run, current, number), Past(run, installation.scope())
    if number is None:
        step = standing = Step(id=past.next_id(), tool="read_file")
    else:
        step, standing = step_of(opened.plan, number), step_of(current.plan, number)
    form = StepForm(step, current.plan, past.scope, request.POST)
    if "estimate" in request.GET:
        return render(request, "search/estimate.html", {"estimate": form.forecast()})
    if "check" in request.GET:
        checked = _checked(past, lambda: with_step(current.plan, form.apply(standing)), step.id)
        return render(request, "run/checked.html", checked)
    if request.method != "POST" or "redraw" in request.GET:
        findings = [f for f in past.report.findings if f.step == step.id and f.blocks and form.tool_name == step.tool]
        shown = {"form": form, "opened": opened.number, "is_new": number is None, "findings": findings}
        return render(request, "run/step_form.html", shown | {"estimate": form.forecast()})
    changed = form.apply(standing)
    collided = collisions(step.data(), standing.data(), form.apply(step))
    if collided and request.POST.get("despite") != str(current.number):
        met = {"collisions": collided, "version": current, "diff": diff_plans(opened.plan, current.plan)}
        return render(request, "run/collision.html", met | {"step": step.id}, status=Conflict.status)
    return save(request, run, with_step(current.plan, changed))


def _checked(past: Past, typed: Callable[[], Json], step: int | None = None) -> JsonObject:
    """What saving would find. With a step, the findings of the others are only counted."""
    try:
        findings = Draft.of(typed(), past.scope, past.history(for_next_version=True)).findings
    except Refusal as refusal:
        return {"fault": refusal.message}
    return {
        "step": step,
        "findings": [finding for finding in findings if step is None or finding.step in (step, None)],
        "blocked": sorted({finding.step for finding in findings if finding.blocks and finding.step is not None}),
        "is_blocked": any(finding.blocks for finding in findings),
    }


@signed_in("POST")
def remove_step(request: Request, run_id: int, number: int) -> HttpResponse:
    run, _ = run_to_edit(request, run_id)
    plan = editable(run, posted_number(request, "version"), "removed").plan
    return save(request, run, without_step(plan, step_of(plan, number)))


@signed_in("GET", "POST")
def as_json(request: Request, run_id: int) -> HttpResponse:
    if request.method == "POST" and "check" not in request.GET:
        return _save_json(request, run_id)
    run, version = run_to_edit(request, run_id)
    if request.method == "POST":
        checked = _checked(Past(run, installation.scope()), lambda: request.POST.get("plan", ""))
        return render(request, "run/checked.html", checked)
    text = json.dumps(version.plan.data(), indent=2, ensure_ascii=False)
    return show(request, "run/json.html", {"run": run_id, "version": version.number, "text": text})


def _save_json(request: Request, run_id: int) -> HttpResponse:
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
