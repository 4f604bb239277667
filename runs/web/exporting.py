"""Downloading a run's record."""

from django.urls import path

from runs.audit.exports import Download
from runs.queries.runs import get_run
from runs.web.base import Request, signed_in


@signed_in("GET")  # type: ignore[arg-type]  # it is typed for answers that do not stream
def export(request: Request, run_id: int) -> Download:
    return Download(get_run(request.user, run_id).chain)


urlpatterns = [path("runs/<int:run_id>/export", export, name="export")]
