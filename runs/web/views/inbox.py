"""The inbox and the task box."""

from contextlib import suppress

from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from runs import projects
from runs.access import Right, require, visible_runs
from runs.actions.submitting import submit
from runs.engine.planners.modes import Mode
from runs.engine.plans.schema import MAX_PLAN_BYTES
from runs.engine.text import NotText, decode
from runs.engine.values import Json, JsonObject
from runs.errors import Conflict, Refusal
from runs.models import EventKind
from runs.state.copies import plan_to_repeat
from runs.state.events import latest
from runs.state.limits import DailyBudget
from runs.state.run_state import RunState, get_run
from runs.web.presenters import examples
from runs.web.views.base import PageRequest, number_in, show, signed_in

_FIRST_RUNS = 3


def _task_box() -> JsonObject:
    project = projects.default_project()
    return {
        "examples": examples.offered(project),
        "is_sample": examples.on_sample(project),
        "budget_notice": DailyBudget.today().why_used_up(),
    }


@signed_in("GET")
def inbox(request: PageRequest) -> HttpResponse:
    # This counts all visible runs, not the person's own. Otherwise someone who only reviews would see the examples for
    # ever.
    is_new = visible_runs(request.user)[:_FIRST_RUNS].count() < _FIRST_RUNS
    return show(request, "inbox.html", _task_box() | {"is_new": is_new}, "inbox")


@signed_in("GET", "POST")
def new_run(request: PageRequest) -> HttpResponse:
    require(request.user, Right.SUBMIT)
    if request.method != "POST":
        earlier = number_in(request.GET, "from")
        return show(
            request, "new_run.html", _task_box() | (_as_submitted(request, earlier) if earlier else {"is_new": True})
        )
    offered = {str(index): each for index, each in enumerate(examples.offered(projects.default_project()))}
    if example := offered.get(request.POST.get("example", "")):
        return redirect("run", submit(request.person, example.task, example.plan, mode=example.mode).pk)
    mode = Mode(request.POST["mode"]) if request.POST.get("mode") in set(Mode) else Mode.PLAN
    task, pasted = request.POST.get("task", ""), request.POST.get("plan", "")
    upload = request.FILES["file"].read(4 * MAX_PLAN_BYTES + 1) if "file" in request.FILES else None  # type: ignore[union-attr]
    try:
        run = submit(request.person, task, _given_plan(pasted, upload, is_empty="empty" in request.POST), mode=mode)
    except Refusal as refusal:
        # A browser cannot be handed a file back, so its text goes in the box.
        with suppress(NotText):
            pasted = pasted or decode(upload or b"").text
        typed = {"task": task, "plan": pasted, "mode": mode, "error": refusal.message}
        return show(request, "new_run.html", _task_box() | typed, status=refusal.status)
    return redirect("run", run.pk)


def _as_submitted(request: PageRequest, run_id: int) -> JsonObject:
    run = get_run(request.user, run_id)
    submitted = latest(run, EventKind.RUN_SUBMITTED)
    return {"task": run.task.value, "mode": submitted and submitted.data.get("mode")}


@signed_in("POST")
def run_again(request: PageRequest, run_id: int) -> HttpResponse:
    """Submit a copy of a run's plan. It is checked afresh, and no approval or override comes with it."""
    earlier = get_run(request.user, run_id)
    require(request.user, Right.SUBMIT)
    state = RunState(earlier)
    if not state.has_whole_plan:
        raise Conflict(
            "wrong_state", f"Run {run_id} has no plan to copy, or some of it was removed. Submit a new task."
        )
    plan = plan_to_repeat(state).data()
    run = submit(request.person, earlier.task.value, plan, execute=earlier.execute, copy_of=run_id)
    return HttpResponseClientRedirect(reverse("run", args=[run.pk])) if request.htmx else redirect("run", run.pk)


def _given_plan(pasted: str, upload: bytes | None, *, is_empty: bool) -> Json:
    offered = (pasted if pasted.strip() else None, upload, '{"steps": []}' if is_empty else None)
    given = [each for each in offered if each is not None]
    if len(given) > 1:
        raise Refusal("two_plans", "Paste a plan, upload one, or start from an empty one, but only one of these.")
    return given[0] if given else None
