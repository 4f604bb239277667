"""Comments on steps."""

from django.http import HttpResponse
from django.shortcuts import render

from runs.access import Right, require
from runs.actions.comments import comment_on
from runs.state.run_state import get_run
from runs.web.forms.runs import CommentForm
from runs.web.views.base import PageRequest, done, signed_in


@signed_in("GET", "POST")
def comment(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    text = CommentForm.read(request)["comment"]
    if request.method != "POST" or "redraw" in request.GET:
        require(request.user, Right.EDIT, get_run(request.user, run_id))
        return render(request, "run/comment_form.html", {"step": number, "text": text})
    comment_on(request.person, run_id, number, text)
    return done(request, run_id)
