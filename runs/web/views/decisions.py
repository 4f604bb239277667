"""The buttons of a run's page."""

from django.http import HttpResponse

from runs.actions import decisions, previews, review
from runs.state.run_state import get_run
from runs.state.seen import own_request
from runs.web.forms.runs import CommentForm, ResumeForm, ReviewForm, StepDecisionForm
from runs.web.views.base import PageRequest, done, signed_in


def _awaiting_answer(request: PageRequest, run_id: int, version: int) -> HttpResponse:
    """Tell the page which request was its own, so that it can take the version that answers it as seen."""
    response = done(request, run_id)
    if seq := own_request(get_run(request.user, run_id), request.user, version):
        response["X-Own-Request"] = seq
    return response


@signed_in("POST")
def approve(request: PageRequest, run_id: int) -> HttpResponse:
    form = ReviewForm.read(request)
    review.approve(request.person, run_id, form["version"], form["comment"], form["override"], form["preview"])
    return _awaiting_answer(request, run_id, form["version"])


@signed_in("POST")
def preview(request: PageRequest, run_id: int) -> HttpResponse:
    """Also starts a run that has no plan yet, for which the page names no version, or version 0."""
    version = ResumeForm.read(request)["version"]
    previews.request_preview(request.person, run_id, version or None)
    return _awaiting_answer(request, run_id, version) if version else done(request, run_id)


@signed_in("POST")
def reject(request: PageRequest, run_id: int) -> HttpResponse:
    form = ReviewForm.read(request)
    review.reject(request.person, run_id, form["version"], form["comment"])
    return done(request, run_id)


@signed_in("POST")
def revise(request: PageRequest, run_id: int) -> HttpResponse:
    form = ReviewForm.read(request)
    review.revise(request.person, run_id, form["version"], form["comment"])
    return _awaiting_answer(request, run_id, form["version"])


@signed_in("POST")
def pause(request: PageRequest, run_id: int) -> HttpResponse:
    decisions.pause(request.person, run_id)
    return done(request, run_id)


@signed_in("POST")
def resume(request: PageRequest, run_id: int) -> HttpResponse:
    decisions.resume(request.person, run_id, seen=ResumeForm.read(request)["version"])
    return done(request, run_id)


@signed_in("POST")
def cancel(request: PageRequest, run_id: int) -> HttpResponse:
    decisions.cancel(request.person, run_id, CommentForm.read(request)["comment"])
    return done(request, run_id)


@signed_in("POST")
def decide(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    form = StepDecisionForm.read(request)
    decisions.decide(request.person, run_id, number, seen=form.pop("version"), **form)
    return done(request, run_id)
