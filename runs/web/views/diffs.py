"""Every line of one file's diff, a page at a time."""

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.urls import reverse

from runs.access import Rights
from runs.engine.toolkit.file_diff import FileDiff
from runs.errors import NotFound
from runs.state.history import diff_of
from runs.state.run_state import RunState, get_run
from runs.templatetags.diffs import count_rows, diff_rows
from runs.web.presenters.cards import cards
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
