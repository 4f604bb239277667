"""The Runs page. Its table is a live part."""

from django.http import HttpResponse

from runs.downloads import Download
from runs.queries import audit, lists
from runs.queries.criteria import RunForm
from runs.queries.paging import batches
from runs.web import columns
from runs.web.base import Request, show, signed_in
from runs.web.sheets import sheet


@signed_in("GET")
def runs(request: Request) -> HttpResponse:
    return show(request, "runs.html", {"form": RunForm(request.GET.dict())}, "runs")


@signed_in("GET")
def runs_csv(request: Request) -> Download:
    found = audit.search_runs(request.user, RunForm(request.GET.dict()).valid_criteria())
    return sheet("runs", columns.RUNS, map(lists.rows_of, batches(found)))
