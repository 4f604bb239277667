"""The buttons of a run's page."""

from django.http import HttpResponse

from runs.actions import decisions, review
from runs.errors import Refusal
from runs.state.run_state import get_run
from runs.state.seen import own_request
from runs.web.views.base import PageRequest, done, number_in, posted_number, signed_in


def _comment(request: PageRequest) -> str:
    return request.POST.get("comment", "")


def _awaiting_answer(request: PageRequest, run_id: int, version: int) -> HttpResponse:
    """Tell the page which request was its own, so that it can take the version that answers it as seen."""
    response = done(request, run_id)
    if seq := own_request(get_run(request.user, run_id), request.user, version):
        response["X-Own-Request"] = seq
    return response


@signed_in("POST")
def approve(request: PageRequest, run_id: int) -> HttpResponse:
    version = posted_number(request, "version")
    review.approve(request.person, run_id, version, _comment(request), request.POST.get("override"))
    return _awaiting_answer(request, run_id, version)


@signed_in("POST")
def reject(request: PageRequest, run_id: int) -> HttpResponse:
    review.reject(request.person, run_id, posted_number(request, "version"), _comment(request))
    return done(request, run_id)


@signed_in("POST")
def revise(request: PageRequest, run_id: int) -> HttpResponse:
    version = posted_number(request, "version")
    review.revise(request.person, run_id, version, _comment(request))
    return _awaiting_answer(request, run_id, version)


@signed_in("POST")
def pause(request: PageRequest, run_id: int) -> HttpResponse:
    decisions.pause(request.person, run_id)
    return done(request, run_id)


@signed_in("POST")
def resume(request: PageRequest, run_id: int) -> HttpResponse:
    decisions.resume(request.person, run_id, seen=number_in(request.POST, "version"))
    return done(request, run_id)


@signed_in("POST")
def cancel(request: PageRequest, run_id: int) -> HttpResponse:
    decisions.cancel(request.person, run_id, _comment(request))
    return done(request, run_id)


@signed_in("POST")
def decide(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    try:
        decision = decisions.Decision(request.POST.get("decision", ""))
    except ValueError:
        raise Refusal("invalid_request", "Choose what is to happen with the step.") from None
    attempt, seen = posted_number(request, "attempt"), number_in(request.POST, "version")
    decisions.decide(request.person, run_id, number, attempt, decision, _comment(request), seen)
    return done(request, run_id)
