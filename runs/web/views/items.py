"""One item of a loop, with its real arguments, its diff and its output."""

from django.http import HttpResponse

from runs.access import Rights
from runs.errors import NotFound
from runs.state.run_state import RunState, get_run
from runs.web.presenters.items import items_of
from runs.web.presenters.outputs import AS_A_RESULT, output_of
from runs.web.presenters.previews import previewed_steps
from runs.web.views.base import PageRequest, show, signed_in
from runs.web.views.diffs import diff_page
from runs.web.views.run import as_it_is


@signed_in("GET")
def item(request: PageRequest, run_id: int, number: int, item: int) -> HttpResponse:
    """With `diff`, every line of its diff. With `output`, its whole output as plain text or JSON."""
    state = RunState(get_run(request.user, run_id))
    rights = Rights.of(request.user, state.run, state.scope.policy)
    step = next((each for each in (*state.plan.steps, *state.replaced) if each.id == number), None)
    previewed = previewed_steps(state).get(number)
    shown = previewed.state if previewed else state.step(number)
    items = items_of(state, rights, step, shown) if step else None
    if step is None or items is None or not 1 <= item <= len(items.rows):
        raise NotFound("not_found", f"Step {number} of run {run_id} has no item {item}.")
    row = items.rows[item - 1]
    if "diff" in request.GET and row.diff:
        return diff_page(request, row.diff, request.path, f"Back to item {item} of step {number}")
    if "output" in request.GET:
        return as_it_is(row.state.output)
    output = output_of(state.scope.catalog.get(step.tool), row.args, row.state.output, "?output", AS_A_RESULT)
    context = {"run": run_id, "step": step, "row": row, "items": items, "output": output}
    return show(request, "run/item.html", context)
