"""Looking at one alternative plan, choosing it, and pruning it."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django_htmx.http import HttpResponseClientRedirect

from runs.access import Rights
from runs.actions import alternatives
from runs.engine.toolkit.changes import ChangeSet
from runs.errors import NotFound
from runs.state.alternatives import Alternatives, AlternativeState
from runs.state.run_state import RunState, get_run
from runs.web.forms.base import number_in_url
from runs.web.forms.runs import VersionForm
from runs.web.presenters.alternatives import files_of, line_of, thoughts
from runs.web.presenters.files import one_file
from runs.web.views.base import PageRequest, done, show, signed_in
from runs.web.views.diffs import file_page


def _find(request: PageRequest, run_id: int, number: int) -> tuple[RunState, Alternatives, AlternativeState | None]:
    """Number 0 is the root of the tree, which is no alternative."""
    state = RunState(get_run(request.user, run_id))
    every = Alternatives(state.run, state.scope)
    if not every.items or number > len(every.items):
        raise NotFound("not_found", f"Run {run_id} has no alternative {number}.")
    return state, every, every.items[number - 1] if number else None


@signed_in("GET")
def selected(request: PageRequest, run_id: int, alternative: int) -> HttpResponse:
    state, every, each = _find(request, run_id, alternative)
    line = each and line_of(each, every, Rights.of(request.user, state.run, state.scope.policy))
    context = {"thought": thoughts(state, every)[alternative], "tree": "alternatives", "line": line, "run": run_id}
    return render(request, "alternatives/selected.html", context)


@signed_in("GET")
def files(request: PageRequest, run_id: int, alternative: int) -> HttpResponse:
    """What an alternative changes, or with `file` one of those diffs."""
    state, _, each = _find(request, run_id, alternative)
    if "file" in request.GET:
        changes = each.preview.changes if each and each.preview else ChangeSet()
        file = one_file(state.run, changes, state.scope, request.GET["file"])
        return file_page(request, file, f"Back to the files of plan {alternative}")
    if (listed := each and files_of(state, each, number_in_url(request, "page"))) is None:
        raise NotFound("not_found", f"Alternative {alternative} of run {run_id} has no changes to show.")
    return show(request, "alternatives/files.html", {"files": listed, "run": run_id, "number": alternative})


@signed_in("POST")
def choose(request: PageRequest, run_id: int, alternative: int) -> HttpResponse:
    version = alternatives.choose(request.person, run_id, alternative, VersionForm.read(request)["version"])
    # For static/seen.js: this person has picked the whole plan, whichever version they had seen before.
    url = f"{reverse('run', args=[run_id])}#saved-{version}-from-0"
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


@signed_in("POST")
def prune(request: PageRequest, run_id: int, alternative: int) -> HttpResponse:
    alternatives.prune(request.person, run_id, alternative)
    return done(request, run_id)
