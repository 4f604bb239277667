"""The Audit section."""

from dataclasses import replace
from datetime import date, timedelta
from functools import wraps
from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.utils import timezone

from runs import projects
from runs.access import Right, require_somewhere, visible_projects
from runs.audit.verify import verify_chain
from runs.downloads import Download
from runs.engine.values import JsonObject
from runs.errors import NotFound
from runs.models import EventKind, Project
from runs.state.events import entries
from runs.state.system_events import audited_events
from runs.web.forms.base import number_in_url
from runs.web.forms.criteria import GROUPS, Criteria, EventForm, PeriodForm, ReplanForm
from runs.web.presenters import audit_search, columns
from runs.web.presenters.charts import charts
from runs.web.presenters.evidence import evidence
from runs.web.presenters.files import file_list, one_file
from runs.web.presenters.outputs import output_in_event
from runs.web.presenters.overview import overview, spans
from runs.web.presenters.paging import Paged, batches
from runs.web.presenters.replans import replans, search_replans
from runs.web.presenters.sheets import sheet
from runs.web.views.base import PageRequest, View, show, signed_in
from runs.web.views.diffs import diff_page, file_page

_PERIODS = (7, 30, 90, 365)
_USUAL_DAYS = 30


def _for_auditors(view: View) -> View:
    """Limit a view to the people who may see all runs of some project. It must show nothing of the others."""

    @signed_in("GET")
    @wraps(view)
    def checked(request: PageRequest, **arguments: Any) -> HttpResponseBase:
        require_somewhere(request.user, Right.SEE_ALL)
        return view(request, **arguments)

    return checked


def _overseen(request: PageRequest, name: str = "") -> list[Project]:
    """The projects that this person audits, or only the one of this name."""
    return [each for each in visible_projects(request.user, Right.SEE_ALL) if name in ("", each.name)]


@_for_auditors
def events(request: PageRequest) -> HttpResponse:
    form = EventForm(request.GET.dict(), _overseen(request))
    context: JsonObject = {"form": form}
    if criteria := form.criteria:
        groups = {"": "Everything"} | {group.value: label for group, label in GROUPS.items()}
        context["groups"] = [(label, replace(criteria, kind=kind).query) for kind, label in groups.items()]
        paged = Paged.of(audit_search.search_events(request.user, criteria), criteria)
        is_behind = audit_search.needs_index(criteria) and audit_search.is_index_behind()
        context |= {"paged": paged, "lines": audit_search.lines(paged.ids), "is_behind": is_behind}
    return show(request, "audit/events.html", context)


@_for_auditors
def events_csv(request: PageRequest) -> Download:
    found = audit_search.search_events(request.user, EventForm(request.GET.dict(), _overseen(request)).valid_criteria())
    return sheet("events", columns.EVENTS, map(audit_search.lines, batches(found)))


@_for_auditors
def event(request: PageRequest, chain: str, seq: int) -> HttpResponse:
    found = audited_events(request.user).filter(chain=chain, seq=seq).first()
    if found is None:
        raise NotFound("not_found", f"The record of {chain} has no event {seq}.")
    [entry], [line] = entries([found], restricted=True), audit_search.lines([found.pk])
    seen = evidence(found, entry)
    if "diff" in request.GET:
        if (file_diff := seen.file_diffs.get(request.GET["diff"])) is None:
            raise NotFound("not_found", f"Event {seq} of {chain} has no such diff.")
        return diff_page(request, file_diff, request.path, "Back to the event")
    context = {"entry": entry, "line": line, "seen": seen, "allowed_by": audit_search.lines(seen.allowed_by)[::-1]}
    if entry.data.get("output") is not None and (run := found.chain.run):
        call = entry.data.get("asked") or {"tool": seen.tool, "args": seen.call.args if seen.call else {}}
        is_list = seen.items and entry.kind != EventKind.STEP_FAILED and "asked" not in entry.data  # a loop's outputs
        tool = None if is_list else projects.scope_of(run).catalog.get(call["tool"])
        context["output"] = output_in_event(run.pk, entry, tool, call["args"])
    if seen.changes and seen.changes.items and (run := found.chain.run):
        scope = projects.scope_of(run).with_paths_cached()
        if "file" in request.GET:
            return file_page(request, one_file(run, seen.changes, scope, request.GET["file"]), "Back to the event")
        context["files"] = file_list(run, seen.changes, scope, request.path, page=number_in_url(request, "page"))
    return show(request, "audit/event.html", context | {"fault": verify_chain(found.chain)})


@_for_auditors
def replanned(request: PageRequest) -> HttpResponse:
    form = ReplanForm(request.GET.dict(), _overseen(request))
    context: JsonObject = {"form": form}
    if criteria := form.criteria:
        paged = Paged.of(search_replans(request.user, criteria), criteria)
        is_behind = bool(criteria.content_terms or criteria.person) and audit_search.is_index_behind()
        context |= {"paged": paged, "replans": replans(paged.ids, with_failures=True), "is_behind": is_behind}
    return show(request, "audit/replans.html", context)


@_for_auditors
def replanned_csv(request: PageRequest) -> Download:
    found = search_replans(request.user, ReplanForm(request.GET.dict(), _overseen(request)).valid_criteria())
    return sheet("replans", columns.REPLANNED, map(replans, batches(found)))


def _last(days: int, project: str) -> Criteria:
    today = timezone.now().date()
    return Criteria(project=project, since=today - timedelta(days=days - 1), until=today)


def _period(criteria: Criteria) -> tuple[date, date]:
    today = timezone.now().date()
    until = criteria.until or max(today, criteria.since or today)
    return criteria.since or until - timedelta(days=_USUAL_DAYS - 1), until


@_for_auditors
def figures(request: PageRequest) -> HttpResponse:
    form = PeriodForm(request.GET.dict(), _overseen(request))
    project = form.criteria.project if form.criteria else ""
    context: JsonObject = {"form": form, "periods": [(n, _last(n, project).query) for n in _PERIODS]}
    if criteria := form.criteria:
        since, until = _period(criteria)
        filled = PeriodForm({"project": project, "since": str(since), "until": str(until)}, _overseen(request))
        context |= charts(overview(_overseen(request, project), since, until))
        context |= {"form": filled, "query": Criteria(project=project, since=since, until=until).query}
    return show(request, "audit/overview.html", context)


@_for_auditors
def figures_csv(request: PageRequest) -> Download:
    criteria = PeriodForm(request.GET.dict(), _overseen(request)).valid_criteria()
    return sheet("overview", columns.SPANS, [spans(_overseen(request, criteria.project), *_period(criteria))])
