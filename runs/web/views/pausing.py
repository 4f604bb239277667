"""The page with the switch that pauses all runs."""

from django.http import HttpResponse
from django.shortcuts import redirect

from runs.access import Right, require
from runs.actions.pausing import LONGEST_REASON, pause_all, resume_all
from runs.state.pause import are_all_paused
from runs.web.views.base import PageRequest, show, signed_in


@signed_in("GET", "POST")
def pause(request: PageRequest) -> HttpResponse:
    require(request.user, Right.MANAGE)
    if request.method == "POST":
        pause_all(request.person, request.POST.get("reason", ""))
        return redirect("runs")
    return show(request, "pause.html", {"is_paused": are_all_paused(), "longest_reason": LONGEST_REASON})


@signed_in("POST")
def resume(request: PageRequest) -> HttpResponse:
    resume_all(request.person)
    return redirect("runs")
