"""The Runs page. Its table is a live part."""

from django.http import HttpResponse

from runs.access import visible_projects
from runs.downloads import Download
from runs.web.forms.criteria import RunForm
from runs.web.presenters import audit_search, columns, lists
from runs.web.presenters.paging import batches
from runs.web.presenters.sheets import sheet
from runs.web.views.base import PageRequest, show, signed_in


def _form(request: PageRequest) -> RunForm:
    return RunForm(request.GET.dict(), visible_projects(request.user))


@signed_in("GET")
def runs(request: PageRequest) -> HttpResponse:
    return show(request, "runs.html", {"form": _form(request)}, "runs")


@signed_in("GET")
def runs_csv(request: PageRequest) -> Download:
    found = audit_search.search_runs(request.user, _form(request).valid_criteria())
    return sheet("runs", columns.RUNS, map(lists.rows_of, batches(found)))
