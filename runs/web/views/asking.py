"""Answering the planner's question, and following up on a run."""

from django.http import HttpResponse

from runs.actions import asking
from runs.actions.submitting import submit
from runs.web.forms.asking import AnswerForm, DisclosureForm, FollowUpForm
from runs.web.views.base import PageRequest, done, go_to, signed_in


@signed_in("POST")
def answer(request: PageRequest, run_id: int) -> HttpResponse:
    form = AnswerForm.read(request)
    asking.answer(request.person, run_id, form["question"], form["answer"])
    return done(request, run_id)


@signed_in("POST")
def disclose(request: PageRequest, run_id: int) -> HttpResponse:
    asking.disclose(request.person, run_id, DisclosureForm.read(request)["event"])
    return done(request, run_id)


@signed_in("POST")
def follow_up(request: PageRequest, run_id: int) -> HttpResponse:
    form = FollowUpForm.read(request)
    run = submit(request.person, form["task"], preview=form["preview"], follows=run_id)
    return go_to(request, "run", run.pk)
