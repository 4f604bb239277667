"""Reading a run."""

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render

from runs.access import Right, may
from runs.audit.exports import download
from runs.engine.values import as_text
from runs.errors import NotFound
from runs.live.pages import Tab
from runs.state.events import entries, events_of
from runs.state.run_state import RunState, get_run
from runs.state.seen import changes_since
from runs.web.forms.base import number_in_url
from runs.web.presenters.previews import previewed_steps
from runs.web.views.base import PageRequest, show, signed_in


@signed_in("GET")
def tab(request: PageRequest, run_id: int, name: Tab) -> HttpResponse:
    return show(request, "run.html", {"run": run_id}, name, run_id)


@signed_in("GET")
def missed(request: PageRequest, run_id: int) -> HttpResponse:
    """What has changed since the version that the page's person has seen."""
    run, since = get_run(request.user, run_id), number_in_url(request, "version") or 0
    if run.version is None:
        raise NotFound("not_found", f"Run {run_id} has no plan yet.")
    reasons, diff = changes_since(run, since)
    context = {"since": since, "version": run.version.number, "reasons": reasons, "diff": diff}
    return render(request, "run/missed.html", context)


@signed_in("GET")
def event(request: PageRequest, run_id: int, seq: int) -> HttpResponse:
    run = get_run(request.user, run_id)
    found = entries(events_of(run).filter(seq=seq), restricted=True)
    if not found:
        raise NotFound("not_found", f"Run {run_id} has no event {seq}.")
    audited = run.chain.name if may(request.user, Right.SEE_ALL) else None
    return render(request, "run/event_data.html", {"entry": found[0], "audited": audited})


@signed_in("GET")
def export(request: PageRequest, run_id: int) -> HttpResponseBase:
    return download(get_run(request.user, run_id).chain)


@signed_in("GET")
def output(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    state = RunState(get_run(request.user, run_id))
    step, previewed = state.step(number), previewed_steps(state).get(number)
    step = previewed.state if previewed and previewed.state.output is not None else step
    if not step.has_output and step.output is None:
        raise NotFound("not_found", f"Step {number} of run {run_id} has no output.")
    return HttpResponse(as_text(step.output, indent=2), content_type="text/plain; charset=utf-8")
