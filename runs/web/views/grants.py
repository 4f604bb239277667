"""Giving a grant from a call, and each grant's own page."""

from datetime import timedelta

from django.http import HttpResponse
from django.shortcuts import redirect, render

from runs import projects
from runs.access import Right, may, require, why_not_grant
from runs.actions.outside import granting
from runs.actions.outside.requests import external_run
from runs.engine.checks.outside import CheckedCall
from runs.engine.values import JsonObject
from runs.errors import Conflict, Forbidden, Refusal
from runs.models import OutsideCall, Run
from runs.state.grant_trials import Trial, why_not_covered
from runs.state.grants import get_grant
from runs.state.outside_calls import call_numbered, check_for_run, why_ended
from runs.web.forms.grants import GrantForm
from runs.web.presenters.grants import GrantRow
from runs.web.views.base import PageRequest, show, signed_in

_USUAL_LENGTH = timedelta(days=7)
_CALLS_SHOWN = 20


@signed_in("GET", "POST")
def new_grant(request: PageRequest, run_id: int, number: int) -> HttpResponse:
    """htmx posts the form as it is typed, to try it. Only the pattern whose trial was on the page can be given."""
    run, call = _call_to_start_from(request, run_id, number)
    checked = check_for_run(run, call.tool, call.args)
    form, context, status = GrantForm(checked.call, request.POST), {"needed": checked.scope.policy.approvals}, 200
    tried = _tried(request, run, call, checked, form)
    if request.htmx:
        return render(request, "grants/outlook.html", context | tried)
    if "give" in request.POST:
        try:
            return _give(request, run, form)
        except Refusal as refusal:
            tried, status = tried | {"error": refusal.message}, refusal.status
    today, last = granting.last_days()
    days = {"today": today, "last": last, "day": form.typed_day or (today + _USUAL_LENGTH).isoformat()}
    frame = {"form": form, "of_run": run, "call": call}
    return show(request, "grants/new.html", context | tried | days | frame, status=status)


def _call_to_start_from(request: PageRequest, run_id: int, number: int) -> tuple[Run, OutsideCall]:
    run = external_run(request.person, run_id)
    require(request.user, Right.DECIDE, run)
    if reason := why_not_grant(request.user, run, run.requester, projects.policy_file(run.project).policy):
        raise Forbidden("self_approval", reason)
    if run.has_ended and request.method != "POST":  # a form that is open can still give a grant until a date
        raise Conflict("wrong_state", why_ended(run))
    return run, call_numbered(run, number)


def _tried(request: PageRequest, run: Run, call: OutsideCall, checked: CheckedCall, form: GrantForm) -> JsonObject:
    try:
        pattern = form.pattern()
        trial = granting.try_pattern(request.person, run.project, pattern)
    except Refusal as refusal:
        return {"error": refusal.message}
    return {"trial": trial, "number": call.number, "why_not_this": why_not_covered(pattern, call, checked)}


def _give(request: PageRequest, run: Run, form: GrantForm) -> HttpResponse:
    pattern = form.pattern()
    if request.POST["give"] != pattern.hash:
        raise Conflict("stale_trial", "The pattern had just changed, so nothing was given. See what it covers now.")
    reach = granting.Lasting(run.project, run.requester, form.last_day()) if form.is_lasting else run.pk
    granting.give_grant(request.person, pattern, reach)
    return redirect("run", run.pk)


@signed_in("GET")
def grant(request: PageRequest, grant_id: int) -> HttpResponse:
    state = get_grant(request.user, grant_id)
    project, calls = state.grant.project, state.grant.calls
    # A trial has the calls of other people's runs.
    sees_all = may(request.user, Right.SEE_ALL, project)
    context = {
        "row": GrantRow(state, request.user),
        "trial": Trial.of(state.pattern, project) if state.pattern and sees_all and not state.has_ended else None,
        "uses": calls.count(),
        "calls": calls.select_related("asked").order_by("-pk")[:_CALLS_SHOWN],
        "section": "permissions",
    }
    return show(request, "grants/grant.html", context)


@signed_in("POST")
def approve(request: PageRequest, grant_id: int) -> HttpResponse:
    granting.approve_grant(request.person, grant_id)
    return redirect("grant", grant_id)


@signed_in("POST")
def revoke(request: PageRequest, grant_id: int) -> HttpResponse:
    granting.revoke_grant(request.person, grant_id)
    return redirect("permissions") if "list" in request.GET else redirect("grant", grant_id)
