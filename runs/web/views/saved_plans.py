"""The list of saved plans, each one's page, and saving, importing, editing and starting one."""

from django.http import HttpResponse
from django.shortcuts import redirect

from runs.access import Right, find_project, require_change
from runs.actions import saved_plans
from runs.downloads import Download
from runs.engine.saved.lifting import suggestions
from runs.engine.values import JsonObject, shorten
from runs.errors import Refusal
from runs.models import SavedPlan
from runs.state.saved_plans import as_file_text, download_version, get_saved_plan, saved_plans_of, version_of
from runs.web.forms import recurring as forms
from runs.web.forms.base import as_editor_text, number_in_url
from runs.web.presenters.recurring import saved_plan_page
from runs.web.views.base import PageRequest, go_to, project_of, show, signed_in

_SPARE_ROWS = 3
_EXAMPLE = """\
name: Report on a word
task: Report where ${inputs.word} is used
inputs:
  - {name: word, type: text, default: TODO}
  - {name: day, type: date, default: today}
plan:
  steps:
    - id: 1
      description: Find the word
      tool: search
      args:
        query: ${inputs.word}
    - id: 2
      description: Sum up what was found
      tool: synthesize
      args:
        instruction: List where ${inputs.word} is used, by file.
      depends_on: [1]
    - id: 3
      description: Save the report
      tool: write_file
      args:
        path: reports/${inputs.word}-${inputs.day}.md
        content: ${steps.2}
"""


@signed_in("GET")
def saved_list(request: PageRequest) -> HttpResponse:
    return show(request, "recurring/plans.html", {"plans": saved_plans_of(request.user)})


@signed_in("GET", "POST")
def new(request: PageRequest) -> HttpResponse:
    """Import a file, or write a saved plan by hand."""
    if request.method != "POST":
        return show(request, "recurring/editor.html", {"text": _EXAMPLE, "project": project_of(request, Right.SUBMIT)})
    project, source = (
        find_project(request.user, request.POST.get("project"), Right.SUBMIT),
        forms.posted_document(request),
    )
    try:
        return redirect("saved_plan", saved_plans.save_plan(request.person, project, source).pk)
    except Refusal as refusal:
        context = {"text": as_editor_text(source), "project": project, "error": refusal.message}
        return show(request, "recurring/editor.html", context, status=refusal.status)


@signed_in("GET", "POST")
def from_run(request: PageRequest, run_id: int) -> HttpResponse:
    state, rows = saved_plans.run_to_save(request.person, run_id), forms.lifted_rows(request.POST)
    typed, status = {"name": request.POST.get("name", shorten(state.run.task.value, 60))}, 200
    if request.method == "POST":
        try:
            saved = saved_plans.save_from_run(request.person, run_id, typed["name"], forms.lifted_inputs(rows))
            return redirect("saved_plan", saved.pk)
        except Refusal as refusal:
            typed["error"], status = refusal.message, refusal.status
    context = {
        "run": state.run,
        "plan": state.plan,
        "rows": [*rows, *[{}] * max(_SPARE_ROWS - len(rows), 1)],
        "types": forms.LIFTED_TYPES,
        "suggestions": suggestions(state.plan),
    }
    return show(request, "recurring/from_run.html", context | typed, status=status)


@signed_in("GET")
def saved_plan(request: PageRequest, plan_id: int) -> HttpResponse:
    return _page(request, get_saved_plan(request.user, plan_id))


def _page(request: PageRequest, saved: SavedPlan, typed: JsonObject | None = None, status: int = 200) -> HttpResponse:
    context = saved_plan_page(request.user, saved, number_in_url(request, "version"))
    return show(request, "recurring/plan.html", context | (typed or {}), status=status)


@signed_in("POST")
def start(request: PageRequest, plan_id: int) -> HttpResponse:
    saved, values = get_saved_plan(request.user, plan_id), forms.typed_inputs(request.POST)
    try:
        seen = forms.SavedVersionForm.read(request)["version"]
        return redirect("run", saved_plans.start_saved_plan(request.person, plan_id, values, seen).pk)
    except Refusal as refusal:
        typed = {"fields": forms.input_fields(saved.version.document.inputs, values), "error": refusal.message}
        return _page(request, saved, typed, refusal.status)


@signed_in("GET", "POST")
def edit(request: PageRequest, plan_id: int) -> HttpResponse:
    """With `?version=`, the editor begins with that version, which is how an older one is brought back."""
    saved = get_saved_plan(request.user, plan_id)
    require_change(request.user, saved)
    if request.method != "POST":
        text = as_file_text(version_of(saved, number_in_url(request, "version")).document)
        return show(request, "recurring/editor.html", {"saved": saved, "text": text})
    source = forms.posted_document(request)
    try:
        saved_plans.edit_saved_plan(request.person, plan_id, forms.SavedVersionForm.read(request)["version"], source)
    except Refusal as refusal:
        # The form moves on to someone else's newer version only once this person has been told of it.
        seen = None if refusal.code == "stale_version" else request.POST.get("version")
        context = {"saved": saved, "seen": seen, "text": as_editor_text(source), "error": refusal.message}
        return show(request, "recurring/editor.html", context, status=refusal.status)
    return redirect("saved_plan", plan_id)


@signed_in("GET")
def export(request: PageRequest, plan_id: int) -> Download:
    return download_version(version_of(get_saved_plan(request.user, plan_id), number_in_url(request, "version")))


@signed_in("POST")
def remove(request: PageRequest, plan_id: int) -> HttpResponse:
    saved_plans.remove_saved_plan(request.person, plan_id)
    return go_to(request, "saved_plans")
