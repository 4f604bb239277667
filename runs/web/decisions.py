"""The buttons of a run's page."""

from django.http import HttpResponse

from runs.actions import decisions, review
from runs.errors import Refusal
from runs.web.base import Request, done, posted_number, signed_in


def _comment(request: Request) -> str:
    return request.POST.get("comment", "")


@signed_in("POST")
def approve(request: Request, run_id: int) -> HttpResponse:
    version = posted_number(request, "version")
    review.approve(request.person, run_id, version, _comment(request), request.POST.get("override"))
    return done(request, run_id)


@signed_in("POST")
def reject(request: Request, run_id: int) -> HttpResponse:
    review.reject(request.person, run_id, posted_number(request, "version"), _comment(request))
    return done(request, run_id)


@signed_in("POST")
def revise(request: Request, run_id: int) -> HttpResponse:
    review.revise(request.person, run_id, posted_number(request, "version"), _comment(request))
    return done(request, run_id)


@signed_in("POST")
def pause(request: Request, run_id: int) -> HttpResponse:
    decisions.pause(request.person, run_id)
    return done(request, run_id)


@signed_in("POST")
def resume(request: Request, run_id: int) -> HttpResponse:
    decisions.resume(request.person, run_id)
    return done(request, run_id)


@signed_in("POST")
def cancel(request: Request, run_id: int) -> HttpResponse:
    decisions.cancel(request.person, run_id, _comment(request))
    return done(request, run_id)


@signed_in("POST")
def decide(request: Request, run_id: int, number: int) -> HttpResponse:
    try:
        decision = decisions.Decision(request.POST.get("decision", ""))
    except ValueError:
        raise Refusal("invalid_request", "Choose what is to happen with the step.") from None
    decisions.decide(request.person, run_id, number, posted_number(request, "attempt"), decision, _comment(request))
    return done(request, run_id)
