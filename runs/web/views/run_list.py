"""The Runs page. Its table is a live part."""

from django.http import HttpResponse

from runs.downloads import Download
from runs.web.forms.criteria import RunForm
from runs.web.presenters import audit_search, columns, lists
from runs.web.presenters.paging import batches
from runs.web.presenters.sheets import sheet
from runs.web.views.base import PageRequest, show, signed_in


@signed_in("GET")
def runs(request: PageRequest) -> HttpResponse:
    return show(request, "runs.html", {"form": RunForm(request.GET.dict())}, "runs")


@signed_in("GET")
def runs_csv(request: PageRequest) -> Download:
    found = audit_search.search_runs(request.user, RunForm(request.GET.dict()).valid_criteria())
    return sheet("runs", columns.RUNS, map(lists.rows_of, batches(found)))
