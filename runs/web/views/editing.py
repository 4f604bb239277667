"""Changing one step of a plan, or what it leaves out. What is typed can be checked without being saved."""

from collections.abc import Callable

from django.http import HttpResponse
from django.shortcuts import redirect, render

from runs import projects
from runs.access import Right, require
from runs.actions.guards import editable
from runs.actions.review import edit_plan
from runs.actions.versions import CheckedPlan
from runs.engine.plans.diff import collisions, diff_plans
from runs.engine.plans.edits import with_step, without_step
from runs.engine.plans.schema import Plan, Step
from runs.engine.values import Json, JsonObject
from runs.errors import Conflict, Refusal
from runs.models import Run, Version
from runs.state.history import RunHistory
from runs.state.removals import last_removal
from runs.state.run_state import get_run
from runs.web.forms.runs import LeftOutForm, OpenedStepForm, VersionForm
from runs.web.forms.step import StepForm
from runs.web.views.base import PageRequest, signed_in


def run_to_edit(request: PageRequest, run_id: int) -> tuple[Run, Version]:
    run = get_run(request.user, run_id)
    require(request.user, Right.EDIT, run)
    return run, editable(run)


def step_of(plan: Plan, number: int) -> Step:
    found = [step for step in plan.steps if step.id == number]
    if len(found) != 1:
        fault = "is in the plan twice. Edit the plan as JSON" if found else "is no longer in the plan"
        raise Conflict("wrong_state", f"Step {number} {fault}.")
    return found[0]


def save(request: PageRequest, run: Run, plan: JsonObject) -> HttpResponse:
    return saved_as(request, run, edit_plan(request.person, run.pk, VersionForm.read(request)["version"], plan))


def saved_as(request: PageRequest, run: Run, version: int) -> HttpResponse:
    """Tell the page which version its person has made, so that it counts as seen."""
    return HttpResponse(headers={"X-Saved-Version": version}) if request.htmx else redirect("run", run.pk)


def _opened(request: PageRequest, run: Run, current: Version, number: int | None) -> Version:
    """The version whose values the form was filled with. A form on a card has those that its page has seen."""
    form = OpenedStepForm.read(request)
    found = run.versions.filter(number=form["opened"] or form["version"]).first()
    return found if found and (number is None or number in found.plan.by_id) else current


@signed_in("GET", "POST")
def step_form(request: PageRequest, run_id: int, number: int | None = None) -> HttpResponse:
    """The form for a step, or for a new one if there is no number. Choosing another tool redraws its fields."""
    run, current = run_to_edit(request, run_id)
    opened, run_history = _opened(request, run, current, number), RunHistory(run, projects.scope_of(run))
    if number is None:
        step = current_step = Step(id=run_history.next_id(), tool="read_file")
    else:
        step, current_step = step_of(opened.plan, number), step_of(current.plan, number)
    form = StepForm(step, current.plan, run_history.scope, request.POST)
    if "estimate" in request.GET:
        return render(request, "search/estimate.html", {"estimate": form.forecast()})
    if "check" in request.GET:
        checked = check_typed(run_history, lambda: with_step(current.plan, form.apply(current_step)), step.id)
        return render(request, "run/checked.html", checked)
    if request.method != "POST" or "redraw" in request.GET:
        findings = [
            f for f in run_history.report.findings if f.step == step.id and f.blocks and form.tool_name == step.tool
        ]
        context = {"form": form, "opened": opened.number, "is_new": number is None, "findings": findings}
        return render(request, "run/step_form.html", context | {"estimate": form.forecast()})
    changed, mine = form.apply(current_step), form.apply(step)
    collided = collisions(step.data(), current_step.data(), mine)
    if collided and OpenedStepForm.read(request)["despite"] != current.number:
        # Either choice counts as having seen this version, so every change since the last version that was seen is
        # shown.
        seen = run.versions.filter(number=min(VersionForm.read(request)["version"], opened.number)).first() or opened
        diff = diff_plans(seen.plan, current.plan)
        in_table = {(step.id, each.theirs.field) for each in collided}
        has_more = diff.fields or any((each.step, f.field) not in in_table for each in diff.steps for f in each.fields)
        met = {"collisions": collided, "version": current, "diff": diff if has_more else None}
        return render(request, "run/collision.html", met | {"step": step.id}, status=Conflict.status)
    if any(each.mine.field == "description" for each in collided):
        # the description may have changed only with an argument, but was shown as this person's
        changed["description"] = mine["description"]
    return save(request, run, with_step(current.plan, changed))


def check_typed(run_history: RunHistory, typed: Callable[[], Json], step: int | None = None) -> JsonObject:
    """What saving would find. With a step, the findings of the others are only counted."""
    try:
        findings = CheckedPlan.of(typed(), run_history.scope, run_history.history(for_next_version=True)).findings
    except Refusal as refusal:
        return {"fault": refusal.message}
    return {
        "step": step,
        "findings": [finding for finding in findings if step is None or finding.step in (step, None)],
        "blocked": sorted({finding.step for finding in findings if finding.blocks and finding.step is not None}),
        "is_blocked": any(finding.blocks for finding in findings),
    }


@signed_in("POST")
def remove_step(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    run, _ = run_to_edit(request, run_id)
    plan = editable(run, VersionForm.read(request)["version"], "removed").plan
    return save(request, run, without_step(plan, step_of(plan, number)))


@signed_in("POST")
def undo_removal(request: PageRequest, run_id: int) -> HttpResponse:
    run, _ = run_to_edit(request, run_id)
    editable(run, VersionForm.read(request)["version"], "undone")
    if (removed := last_removal(run)) is None:
        raise Conflict("wrong_state", "The last change to this plan was not the removal of a step.")
    return save(request, run, removed.before.data())


@signed_in("GET", "POST")
def left_out_form(request: PageRequest, run_id: int) -> HttpResponse:
    run, version = run_to_edit(request, run_id)
    if request.method == "POST":
        text = LeftOutForm.read(request)["left_out"]
        if "redraw" not in request.GET:
            return save(request, run, version.plan.data() | {"left_out": text})
    else:
        removed = last_removal(run) if "removed" in request.GET else None
        added = [removed.step.description or removed.step.tool] if removed else []
        text = "\n".join([*version.plan.left_out, *added])
    return render(request, "run/left_out_form.html", {"text": text, "is_touched": bool(request.GET)})
