"""Reading an outside agent's call, and deciding on it."""

from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse

from runs.access import Right, may, require
from runs.actions.comments import comment_on_document
from runs.actions.outside import deciding
from runs.actions.outside.requests import checked_request
from runs.engine.checks.outside import CheckedCall
from runs.engine.plans.diff import diff_arguments
from runs.engine.values import JsonObject
from runs.errors import Conflict, NotFound, Refusal
from runs.models import OutsideCall, Run
from runs.state.outside_calls import args_at, call_numbered, check_for_run, edits_of
from runs.state.run_state import RunState, get_run, value_of
from runs.web.forms.arguments import TypedArguments
from runs.web.forms.base import number_in_url
from runs.web.forms.calls import CallDecisionForm, CallEditForm, PassageCommentForm, fields_of_call
from runs.web.presenters.outputs import output_of
from runs.web.presenters.outside.cards import resembled_step
from runs.web.presenters.outside.documents import Document, faults_in_lists, granted_lists
from runs.web.presenters.outside.lines import CallLine
from runs.web.views.base import PageRequest, done, signed_in
from runs.web.views.diffs import diff_page
from runs.web.views.run import as_it_is


def _call(request: PageRequest, run_id: int, number: int, right: Right | None = None) -> tuple[Run, OutsideCall]:
    run = get_run(request.user, run_id)
    if right:
        require(request.user, right, run)
    return run, call_numbered(run, number)


@signed_in("GET")
def call(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    """For htmx, what a call's line opens to. As an address, it leads to the call on its run's page."""
    run, found = _call(request, run_id, number)
    if not request.htmx:
        place = "departure" if found.is_departed else "outside-call"
        return redirect(f"{reverse('run', args=[run_id])}?call={number}#{place}-{number}")
    state = RunState(run)
    checked, whole = CheckedCall.of(found.tool, found.args, state.scope), reverse("call_output", args=[run_id, number])
    context = {
        "run": run_id,
        "call": found,
        "line": CallLine.of(found, run, checked.call.tool),
        "cause": value_of(found.cause),
        "resembles": resembled_step(found),
        "edits": edits_of(run)[number],
        "message": value_of(found.message),
        "error": value_of(found.error),
        "file_diff": checked.file_diff(found.old_text),
        "whole_url": reverse("call_diff", args=[run_id, number]),
        "arguments_url": reverse("call_arguments", args=[run_id, number]),
        "output": output_of(checked.call.tool, found.args, value_of(found.output), whole),
        "can_see_grant": may(request.user, Right.SEE_ALL, run.project),
        "is_removed": state.content_removed and not found.args,
    }
    if found.plan_argument:
        context |= {"document": Document.of(state, found), "lists": granted_lists(state, found)}
    return render(request, "outside/opened.html", context)


@signed_in("GET")
def arguments(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    """As they are, or as they were at a `revision`. With `planned`, what its step had where the call differs."""
    run, found = _call(request, run_id, number)
    if "planned" not in request.GET:
        return as_it_is(args_at(run, found, number_in_url(request, "revision") or found.revision))
    fields = step.fields if (step := resembled_step(found)) else ()
    return as_it_is({each.field.removeprefix("args."): each.before for each in fields if each.kind != "added"})


@signed_in("GET")
def diff(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    run, found = _call(request, run_id, number)
    if (file_diff := check_for_run(run, found.tool, found.args).file_diff(found.old_text)) is None:
        raise NotFound("not_found", f"Call {number} of run {run_id} has no diff to show.")
    back_url = reverse("call", args=[run_id, number])
    return diff_page(request, file_diff, back_url, f"Back to call {number} of run {run_id}")


@signed_in("GET")
def output(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    _, found = _call(request, run_id, number)
    if found.output is None:
        raise NotFound("not_found", f"Call {number} of run {run_id} has no output.")
    return as_it_is(found.output.value)


@signed_in("POST")
def decide(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    (_, found), form = _call(request, run_id, number, Right.DECIDE), CallDecisionForm.read(request)
    if form["decision"] == "allow":
        deciding.allow_call(
            request.person, run_id, found.key, None, form["comment"], form["override"], form["revision"]
        )
    else:
        deciding.refuse_call(request.person, run_id, found.key, form["comment"], form["revision"])
    return done(request, run_id)


@signed_in("POST")
def edit(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    """Draws the form for a call's arguments, checks what is typed in it, or takes it."""
    (run, found), form = _call(request, run_id, number, Right.DECIDE), CallEditForm.read(request)
    opened = args_at(run, found, form["revision"])
    checked = check_for_run(run, found.tool, opened)
    typed = TypedArguments(fields_of_call(checked.call.tool, opened), opened, request.POST)
    if "check" in request.GET:
        return render(request, "outside/checked.html", _findings(run, found, typed))
    if "redraw" in request.GET:
        context = form | {
            "call": found,
            "fields": typed.fields,
            "findings": checked.report.findings,
            "is_redrawn": "whole" in request.POST,
            "can_override": may(request.user, Right.OVERRIDE, run.project),
            "needs_another": not checked.scope.policy.self_approval,
        }
        return render(request, "outside/edit.html", context)
    if found.is_pending and found.revision not in (form["revision"], form["despite"]):
        edits = edits_of(run)[number][form["revision"] - 1 :]
        met = {"call": found, "editors": sorted({each.by for each in edits}), "only_save": form["only_save"]}
        met["changes"] = diff_arguments(opened, found.args)
        return render(request, "outside/collision.html", met, status=Conflict.status)
    args = typed.applied_to(found.args)
    if form["only_save"]:
        deciding.edit_call(request.person, run_id, found.key, args, found.revision)
    else:
        deciding.allow_call(request.person, run_id, found.key, args, form["comment"], form["override"], found.revision)
    response = done(request, run_id)
    # One's own edit counts as seen. See static/seen.js.
    response["X-Seen-Question"] = f"call-{number} {found.revision + bool(diff_arguments(found.args, args))}"
    return response


def _findings(run: Run, found: OutsideCall, typed: TypedArguments) -> JsonObject:
    try:
        checked = checked_request(run, found.tool, typed.applied_to(found.args))
    except Refusal as refusal:
        return {"fault": refusal.message}
    faults = faults_in_lists(checked)
    return {"findings": checked.report.findings, "faults": faults, "is_blocked": checked.report.blocked or faults}


@signed_in("POST")
def comment(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    (_, found), form = _call(request, run_id, number, Right.EDIT), PassageCommentForm.read(request)
    if "redraw" in request.GET:
        return render(request, "outside/comment_form.html", form | {"number": number})
    comment_on_document(
        request.person, run_id, found.key, form["comment"], form["passage"], form["block"], form["revision"]
    )
    return done(request, run_id)
