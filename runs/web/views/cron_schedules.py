"""The list of schedules, each one's page, and its form."""

from collections.abc import Callable
from itertools import islice

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone

from runs.access import Right, find_project, require, require_change
from runs.actions import cron_schedules
from runs.engine.cron import zone_names
from runs.engine.values import JsonObject
from runs.errors import Refusal
from runs.models import SavedPlan
from runs.models.recurring import Work
from runs.state.cron_schedules import NEXT_TIMES, get_schedule, inputs_now, schedules_of
from runs.state.saved_plans import get_saved_plan
from runs.web.forms.base import number_in_url
from runs.web.forms.recurring import ScheduleForm, input_fields, typed_inputs
from runs.web.presenters.recurring import schedule_page, schedule_rows
from runs.web.views.base import PageRequest, go_to, project_of, show, signed_in

_ACTIONS = {"pause": cron_schedules.pause_schedule, "resume": cron_schedules.resume_schedule}


@signed_in("GET")
def schedule_list(request: PageRequest) -> HttpResponse:
    return show(request, "recurring/schedules.html", {"schedules": schedule_rows(schedules_of(request.user))})


@signed_in("GET")
def schedule(request: PageRequest, schedule_id: int) -> HttpResponse:
    return show(
        request, "recurring/schedule.html", schedule_page(request.user, get_schedule(request.user, schedule_id))
    )


@signed_in("GET", "POST")
def new(request: PageRequest) -> HttpResponse:
    """For the saved plan that `?plan=` names, or else for a task."""
    plan_id, named = number_in_url(request, "plan"), request.POST.get("project")
    saved = None if plan_id is None else get_saved_plan(request.user, plan_id)
    project = (
        saved.project if saved else find_project(request.user, named) if named else project_of(request, Right.SUBMIT)
    )
    require(request.user, Right.SUBMIT, project)

    def save(work: Work, cron: str, zone: str) -> int:
        return cron_schedules.add_schedule(request.person, saved or project, work, cron, zone).pk

    return _form(request, saved, Work(), {"cron": "0 9 * * MON", "zone": "UTC", "project": project}, save)


@signed_in("GET", "POST")
def edit(request: PageRequest, schedule_id: int) -> HttpResponse:
    found = get_schedule(request.user, schedule_id)
    require_change(request.user, found)

    def save(work: Work, cron: str, zone: str) -> int:
        cron_schedules.edit_schedule(request.person, schedule_id, work, cron, zone)
        return schedule_id

    work = Work(inputs=inputs_now(found), task=found.work.task)
    return _form(request, found.saved_plan, work, {"cron": found.cron, "zone": found.zone, "schedule": found}, save)


def _form(
    request: PageRequest, saved: SavedPlan | None, work: Work, shown: JsonObject, save: Callable[[Work, str, str], int]
) -> HttpResponse:
    status = 200
    if request.method == "POST":
        typed = ScheduleForm.read(request)
        work = Work(inputs=typed_inputs(request.POST), task=typed["task"])
        try:
            return redirect("schedule", save(work, typed["cron"], typed["zone"]))
        except Refusal as refusal:
            shown, status = shown | typed | {"error": refusal.message}, refusal.status
    fields = input_fields(saved.version.document.inputs, work.inputs) if saved else []
    context = shown | {"saved": saved, "fields": fields, "task": work.task, "zones": zone_names()}
    return show(
        request, "recurring/schedule_form.html", context | _meaning(shown["cron"], shown["zone"]), status=status
    )


@signed_in("GET")
def times(request: PageRequest) -> HttpResponse:
    """What a cron line means, while it is typed."""
    return render(request, "recurring/times.html", _meaning(request.GET.get("cron", ""), request.GET.get("zone", "")))


def _meaning(cron: str, zone: str) -> JsonObject:
    try:
        read = cron_schedules.read_times(cron, zone)
    except Refusal as refusal:
        return {"unreadable": refusal.message}
    return {"times": read, "next_times": list(map(read.local, islice(read.after(timezone.now()), NEXT_TIMES)))}


@signed_in("POST")
def switch(request: PageRequest, schedule_id: int, action: str) -> HttpResponse:
    _ACTIONS[action](request.person, schedule_id)
    return go_to(request, "schedule", schedule_id)


@signed_in("POST")
def remove(request: PageRequest, schedule_id: int) -> HttpResponse:
    cron_schedules.remove_schedule(request.person, schedule_id)
    return go_to(request, "schedules")
