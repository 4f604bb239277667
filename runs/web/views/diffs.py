"""Every line of one file's diff, a page at a time."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse

from runs.access import Rights
from runs.engine.toolkit.changed_files import ChangedFile
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.toolkit.file_diff import FileDiff, count_rows
from runs.errors import NotFound
from runs.state.history import diff_of
from runs.state.run_state import RunState, get_run
from runs.templatetags.diffs import diff_rows
from runs.web.forms.base import number_in_url
from runs.web.presenters.card_builder import cards
from runs.web.presenters.files import one_file
from runs.web.presenters.previews import may_comment_on_lines, waiting_files
from runs.web.views.base import PageRequest, show, signed_in

_ROWS_ON_A_PAGE = 2_000


@signed_in("GET")
def step_diff(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    """The diff on a step's card, for exactly the people whose card has it."""
    state = RunState(get_run(request.user, run_id))
    rights = Rights.of(request.user, state.run, state.scope.policy)
    for card in cards(state, rights, diff_of(state.run.version)):
        if card.step.id == number and card.file_diff:
            back_url = f"{reverse('run', args=[run_id])}#step-{number}"
            return diff_page(request, card.file_diff, back_url, f"Back to step {number} of run {run_id}")
    raise NotFound("not_found", f"Step {number} of run {run_id} has no diff to show.")


@signed_in("GET")
def files(request: PageRequest, run_id: int) -> HttpResponse:
    """The Files tab, or with `file` one of its diffs."""
    if "file" not in request.GET:
        return show(request, "run.html", {"run": run_id}, "files", run_id)
    state = RunState(get_run(request.user, run_id))
    rights = Rights.of(request.user, state.run, state.scope.policy)
    changes = state.preview.changes if state.preview and rights.see_all else ChangeSet()
    previewed = one_file(state.run, changes, state.scope, request.GET["file"])
    file = previewed or one_file(state.run, state.changes, state.scope, request.GET["file"])
    can_comment = bool(previewed) and may_comment_on_lines(state, rights)
    return file_page(request, file, f"Back to the files of run {run_id}", can_comment=can_comment)


@signed_in("GET")
def step_files(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    """The changes with which a command waits, or with `file` one of their diffs."""
    state = RunState(get_run(request.user, run_id))
    if "file" in request.GET:
        file = one_file(state.run, state.step(number).changes or ChangeSet(), state.scope, request.GET["file"])
        return file_page(request, file, f"Back to the files of step {number}")
    if (waiting := waiting_files(state, number, number_in_url(request, "page"))) is None:
        raise NotFound("not_found", f"Step {number} of run {run_id} does not wait with changes to files.")
    return show(request, "files/of_step.html", {"files": waiting, "run": run_id, "step": number})


def file_page(
    request: PageRequest, file: ChangedFile | None, back_label: str, *, can_comment: bool = False
) -> HttpResponse:
    """One file of a list: its lines for htmx to put in place, or else a page with all of them."""
    if file is None:
        raise NotFound("not_found", "This diff is no longer here: the run has moved on.")
    if not request.htmx:
        return diff_page(request, file.diff, request.path, back_label)
    context = {"file_diff": file.diff, "whole_url": request.get_full_path(), "can_comment": can_comment}
    return render(request, "files/lines.html", context)


def diff_page(request: PageRequest, file_diff: FileDiff, back_url: str, back_label: str) -> HttpResponse:
    """One page of a diff. The caller must have checked that this person may see it."""
    page = Paginator(range(count_rows(file_diff)), _ROWS_ON_A_PAGE).get_page(request.GET.get("page"))
    query = request.GET.copy()
    query.pop("page", None)
    context = {
        "file_diff": file_diff,
        "paged": page,
        "page_rows": diff_rows(file_diff, (page.number - 1) * _ROWS_ON_A_PAGE, page.end_index()),
        "query": query.urlencode(),
        "back_url": back_url,
        "back_label": back_label,
    }
    return show(request, "diff.html", context)
