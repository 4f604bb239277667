"""Looking at one thought of a search, and steering it."""

from datetime import date

from django.http import HttpResponse
from django.shortcuts import render

from runs.access import Right, may
from runs.actions import steering
from runs.downloads import Download
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.thoughts import Action
from runs.errors import NotFound, Refusal
from runs.state.run_state import RunState, get_run
from runs.state.searches import RecordedSearch, path_to
from runs.state.timetables import download_ics
from runs.web.forms.runs import HoldForm, SteerForm, VersionForm
from runs.web.views.base import PageRequest, signed_in


@signed_in("GET", "POST")
def thought(request: PageRequest, run_id: int, number: int, thought_id: int) -> HttpResponse:
    if request.method == "POST":
        steering.steer(request.person, run_id, number, thought_id, **SteerForm.read(request))
        return HttpResponse()
    run = get_run(request.user, run_id)
    search = RecordedSearch.of(run, number)
    thoughts = {each.id: each for each in search.as_shown()}
    if thought_id not in thoughts:
        raise NotFound("not_found", f"The search of step {number} has no thought {thought_id}.")
    context = {"thought": thoughts[thought_id], "path": path_to(thoughts, thought_id), "tree": number}
    is_running = not run.has_ended and run.steps.filter(number=number, status=StepStatus.RUNNING).exists()
    if is_running and may(request.user, Right.DECIDE, run.project):
        obstacles = {action: search.obstacle(action, thought_id) for action in Action}
        context["actions"] = [action for action, obstacle in obstacles.items() if not obstacle]
        context["why_not"] = "" if context["actions"] else obstacles[Action.PIN]
    return render(request, "search/thought.html", context)


@signed_in("GET")
def schedule_file(request: PageRequest, run_id: int, number: int) -> Download:
    state = RunState(get_run(request.user, run_id))
    try:
        dates = [date.fromisoformat(each) for each in request.GET.getlist("date")]
    except ValueError:
        raise Refusal("invalid_request", "Write each date as YYYY-MM-DD.") from None
    return download_ics(state, number, dates)


@signed_in("POST")
def hold(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    steering.hold(request.person, run_id, number, **HoldForm.read(request))
    return HttpResponse()


@signed_in("POST")
def try_judge(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    steering.try_judge(request.person, run_id, VersionForm.read(request)["version"], number)
    return HttpResponse()
