"""Comments on steps, and on the lines of a preview's diff."""

from django.http import HttpResponse
from django.shortcuts import render

from runs.access import Right, require
from runs.actions.comments import comment_on
from runs.errors import Conflict, Refusal
from runs.state.comments import DiffLine
from runs.state.run_state import RunState, get_run
from runs.templatetags.diffs import find_row
from runs.web.forms.runs import CommentForm, LineCommentForm
from runs.web.presenters.files import one_file
from runs.web.presenters.previews import under_review
from runs.web.views.base import PageRequest, done, signed_in

_LONGEST_QUOTE = 300


@signed_in("GET", "POST")
def comment(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    text = CommentForm.read(request)["comment"]
    if request.method != "POST" or "redraw" in request.GET:
        require(request.user, Right.EDIT, get_run(request.user, run_id))
        return render(request, "run/comment_form.html", {"step": number, "text": text})
    comment_on(request.person, run_id, number, text)
    return done(request, run_id)


@signed_in("POST")
def line_comment(request: PageRequest, run_id: int) -> HttpResponse:
    """It is a comment on the last step that changes the file."""
    form, state = LineCommentForm.read(request), RunState(get_run(request.user, run_id))
    require(request.user, Right.SEE_ALL, state.run)
    preview = under_review(state)
    file = preview and one_file(state.run, preview.changes, state.scope, form["file"])
    if not (preview and file):
        raise Conflict("stale_preview", "This file's diff is no longer under review, so the comment was not added.")
    side, number = form["line"]
    if (row := find_row(file.diff, side, number)) is None:
        raise Refusal("invalid_request", f"The diff of `{file.path}` has no line {number}.")
    step = [n for n, changes in preview.results.changes_by_step.items() if file.path in changes.paths][-1]
    line = DiffLine(path=file.path, digest=form["file"], side=side, number=number, text=row.text[:_LONGEST_QUOTE])
    comment_on(request.person, run_id, step, form["comment"], line)
    return done(request, run_id)
