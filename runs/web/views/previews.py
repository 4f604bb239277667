"""What a page fetches about its preview after it has loaded."""

from django.http import HttpResponse
from django.shortcuts import render

from runs.access import Right, require
from runs.models.previews import change_set_in
from runs.state.edited_since import edited_since
from runs.state.run_state import RunState, get_run
from runs.web.presenters import previews
from runs.web.views.base import PageRequest, signed_in


@signed_in("GET")
def since(request: PageRequest, run_id: int) -> HttpResponse:
    """How the preview that is `shown` differs from the one that was `seen` before it. Both are given by hash."""
    run = get_run(request.user, run_id)
    require(request.user, Right.SEE_ALL, run)
    ended = {row.hash: row for row in run.previews.exclude(hash="").select_related("version").order_by("number")}
    seen, shown = (ended.get(request.GET.get(name, "")) for name in ("seen", "shown"))
    if seen is None or shown is None:
        return HttpResponse()  # the browser remembers another installation's run of this number
    found = previews.differences(change_set_in(seen.changes), change_set_in(shown.changes))
    return render(request, "preview/since.html", found | {"version": seen.version.number})


@signed_in("GET")
def edited(request: PageRequest, run_id: int) -> HttpResponse:
    """The files that the preview's commands saw in an older state. Going through a large workspace takes a while."""
    state = RunState(get_run(request.user, run_id))
    require(request.user, Right.SEE_ALL, state.run)
    preview = previews.under_review(state)
    commands = previews.commands_in(state, preview) if preview else []
    # The sandbox's copy is made for the first command.
    began = preview.step(commands[0]).started_at if preview and commands else None
    paths = list(edited_since(state.scope.workspace, began)) if began else []
    return render(request, "preview/edited.html", {"paths": paths})
