"""Reading a run."""

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render

from runs import projects
from runs.access import Right, may
from runs.audit.exports import download
from runs.engine.values import Json, as_text
from runs.errors import NotFound
from runs.live.pages import Tab
from runs.models import Project
from runs.state.events import entries, events_of
from runs.state.run_state import RunState, get_run
from runs.state.seen import changes_since
from runs.web.forms.base import number_in_url
from runs.web.presenters.outputs import output_in_event
from runs.web.presenters.previews import previewed_steps
from runs.web.views.base import PageRequest, show, signed_in


@signed_in("GET")
def tab(request: PageRequest, run_id: int, name: Tab) -> HttpResponse:
    project = Project.objects.filter(runs=run_id).first()  # `show` refuses whoever may not see the run
    return show(request, "run.html", {"run": run_id, "project": project}, name, run_id)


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
    audited = run.chain.name if may(request.user, Right.SEE_ALL, run.project) else None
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
    return as_it_is(step.output)


@signed_in("GET")
def event_output(request: PageRequest, run_id: int, seq: int) -> HttpResponse:
    """The output that an event holds. For htmx, that of a call inside a step, as a page shows it."""
    run = get_run(request.user, run_id)
    found = entries(events_of(run).filter(seq=seq), only=("asked", "output"), restricted=True)
    data = found[0].data if found else {}
    if request.htmx and (asked := data.get("asked")):
        shown = output_in_event(run_id, found[0], projects.scope_of(run).catalog.get(asked["tool"]), asked["args"])
        return render(
            request, "run/nested_output.html", {"output": shown, "args": "arguments" in request.GET and asked["args"]}
        )
    if data.get("output") is None:
        raise NotFound("not_found", f"Event {seq} of run {run_id} has no output.")
    return as_it_is(data["output"])


def as_it_is(output: Json) -> HttpResponse:
    return HttpResponse(as_text(output, indent=2), content_type="text/plain; charset=utf-8")
