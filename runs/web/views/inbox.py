"""The inbox and the task box."""

from itertools import chain

from django.http import HttpResponse
from django.shortcuts import redirect

from runs import projects
from runs.access import Right, find_project, require, require_somewhere, visible_projects, visible_runs
from runs.actions.submitting import submit
from runs.engine.values import JsonObject
from runs.errors import Conflict, Refusal
from runs.models import EventKind, Project
from runs.models.payloads import SubmissionData
from runs.state.alternatives import check_command
from runs.state.copies import plan_to_repeat
from runs.state.events import latest
from runs.state.limits import DailyBudget
from runs.state.run_state import RunState, get_run
from runs.web.forms.base import number_in_url
from runs.web.forms.task import TaskForm
from runs.web.presenters import alternatives, examples
from runs.web.views.base import PageRequest, go_to, show, signed_in

_FIRST_RUNS = 3


def _offers_preview(project: Project) -> bool:
    return projects.policy_of(project).preview != "off"


def _task_box(request: PageRequest, wanted: str | None = None) -> JsonObject:
    """It opens on the project that is `wanted`, or in the address, or else on that of the person's last run."""
    open_to = {each.name: each for each in visible_projects(request.user, Right.SUBMIT)}
    if not open_to:
        return {}
    last = request.user.runs.order_by("-pk").values_list("project__name", flat=True)[:1]
    names = chain([wanted, request.GET.get("project")], last, [Project.DEFAULT], open_to)
    project = next(open_to[name] for name in names if name and name in open_to)
    return {
        "project": project,
        "examples": examples.offered(project),
        "is_sample": examples.on_sample(project),
        "offers_preview": any(map(_offers_preview, open_to.values())),
        **alternatives.offer(projects.policy_of(project)),
        "budget_notice": DailyBudget.today().why_used_up(),
    }


@signed_in("GET")
def inbox(request: PageRequest) -> HttpResponse:
    # This counts all visible runs, not the person's own. Otherwise someone who only reviews would see the examples for
    # ever.
    is_new = visible_runs(request.user)[:_FIRST_RUNS].count() < _FIRST_RUNS
    return show(request, "inbox.html", _task_box(request) | {"is_new": is_new}, "inbox")


@signed_in("GET", "POST")
def new_run(request: PageRequest) -> HttpResponse:
    require_somewhere(request.user, Right.SUBMIT)
    if request.method != "POST":
        earlier = number_in_url(request, "from")
        context = _as_submitted(request, earlier) if earlier else _task_box(request) | {"is_new": True}
        return show(request, "new_run.html", context)
    form = TaskForm(request.POST, request.FILES)
    form.full_clean()
    typed = form.cleaned_data
    try:
        project = find_project(request.user, typed["project"], Right.SUBMIT)
        if example := dict(enumerate(examples.offered(project))).get(typed["example"]):
            preview = example.preview and _offers_preview(project)
            run = submit(
                request.person, example.task, example.plan, project=project, mode=example.mode, preview=preview
            )
        else:
            options = {"mode": typed["mode"], "preview": typed["preview"]} | form.for_alternatives()
            run = submit(request.person, typed["task"], form.given_plan(), project=project, **options)
    except Refusal as refusal:
        context = _task_box(request, typed["project"]) | form.as_typed() | {"error": refusal.message}
        return show(request, "new_run.html", context, status=refusal.status)
    return redirect("run", run.pk)


def _as_submitted(request: PageRequest, run_id: int) -> JsonObject:
    run = get_run(request.user, run_id)
    submitted = latest(run, EventKind.RUN_SUBMITTED)
    asked = _task_box(request, run.project.name) | {
        "task": run.task.value,
        "mode": submitted and submitted.payload(SubmissionData).mode,
    }
    return asked | ({"alternatives": run.wanted_plans, "check": check_command(run)} if run.wanted_plans > 1 else {})


@signed_in("POST")
def run_again(request: PageRequest, run_id: int) -> HttpResponse:
    """Submit a copy of a run's plan. It is checked afresh, and no approval or override comes with it."""
    earlier = get_run(request.user, run_id)
    require(request.user, Right.SUBMIT, earlier)
    state = RunState(earlier)
    if earlier.is_external:
        raise Conflict("wrong_state", f"An outside agent carried out run {run_id}. Only that agent can begin another.")
    if not state.has_whole_plan:
        raise Conflict(
            "wrong_state", f"Run {run_id} has no plan to copy, or some of it was removed. Submit a new task."
        )
    plan = plan_to_repeat(state).data()
    run = submit(
        request.person,
        earlier.task.value,
        plan,
        project=earlier.project,
        execute=earlier.execute,
        copy_of=run_id,
        preview=earlier.wants_preview,
    )
    return go_to(request, "run", run.pk)
