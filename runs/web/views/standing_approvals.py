"""Giving a standing approval, first its inputs and then its terms, and revoking one."""

from datetime import timedelta

from django.http import HttpResponse
from django.shortcuts import redirect
from django_htmx.http import HttpResponseClientRefresh

from runs.actions import standing_approvals
from runs.actions.standing_approvals import LONGEST
from runs.engine.values import JsonObject
from runs.errors import Refusal
from runs.models import SavedPlan
from runs.state.cron_schedules import get_schedule, inputs_now
from runs.state.saved_plans import get_saved_plan
from runs.state.standing_approvals import Proposal, get_standing_approval, today
from runs.web.forms.base import number_in_url
from runs.web.forms.recurring import StandingForm, input_fields, typed_inputs
from runs.web.presenters.recurring import proposal_page
from runs.web.views.base import PageRequest, show, signed_in

_USUAL = timedelta(days=90)


@signed_in("GET", "POST")
def give(request: PageRequest, plan_id: int) -> HttpResponse:
    """The inputs come from the form, from the schedule that `?schedule=` names, or from the approval `?like=`."""
    saved = get_saved_plan(request.user, plan_id)
    standing_approvals.require_may_give(request.person, saved)
    schedule_id, like = number_in_url(request, "schedule"), number_in_url(request, "like")
    if request.method == "POST" and "until" in request.POST:
        return _submitted(request, saved, schedule_id)
    if request.method == "POST":
        return _terms_page(request, saved, typed_inputs(request.POST))
    if schedule_id:
        return _terms_page(request, saved, inputs_now(get_schedule(request.user, schedule_id)))
    if like:
        terms = get_standing_approval(request.user, like).terms
        shown = {"until": terms.until.isoformat(), "paths": "\n".join(terms.paths), "steps": terms.steps}
        return _terms_page(request, saved, terms.inputs, shown)
    return _inputs_page(request, saved, {}) if saved.version.document.inputs else _terms_page(request, saved, {})


def _submitted(request: PageRequest, saved: SavedPlan, schedule_id: int | None) -> HttpResponse:
    values, posted = typed_inputs(request.POST), request.POST
    try:
        typed = StandingForm.read(request)
        standing_approvals.give_standing_approval(request.person, saved.pk, typed.pop("version"), values, **typed)
    except Refusal as refusal:
        steps = StandingForm.base_fields["steps"].clean(posted.getlist("steps"))
        shown = {"until": posted["until"], "paths": posted.get("paths", ""), "steps": steps, "error": refusal.message}
        return _terms_page(request, saved, values, shown, refusal.status)
    return redirect("schedule", schedule_id) if schedule_id else redirect("saved_plan", saved.pk)


def _inputs_page(
    request: PageRequest, saved: SavedPlan, values: JsonObject, refusal: Refusal | None = None
) -> HttpResponse:
    fields = input_fields(saved.version.document.inputs, values)
    context = {"saved": saved, "fields": fields, "error": refusal and refusal.message}
    return show(request, "recurring/standing_inputs.html", context, status=refusal.status if refusal else 200)


def _terms_page(
    request: PageRequest, saved: SavedPlan, values: JsonObject, typed: JsonObject | None = None, status: int = 200
) -> HttpResponse:
    try:
        proposal = Proposal.of(saved, values)
    except Refusal as refusal:
        return _inputs_page(request, saved, values, refusal)
    days = {"until": today() + _USUAL, "first_day": today(), "last_day": today() + LONGEST}
    context = {"saved": saved, "fields": input_fields(saved.version.document.inputs, proposal.inputs)}
    context |= {name: day.isoformat() for name, day in days.items()} | proposal_page(saved, proposal, request.user)
    return show(request, "recurring/standing_terms.html", context | (typed or {}), status=status)


@signed_in("POST")
def revoke(request: PageRequest, approval_id: int) -> HttpResponse:
    standing_approvals.revoke_standing_approval(request.person, approval_id)
    saved = get_standing_approval(request.user, approval_id).version.saved_plan
    return HttpResponseClientRefresh() if request.htmx else redirect("saved_plan", saved.pk)
