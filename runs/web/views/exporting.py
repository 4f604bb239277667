"""Downloading a run's record."""

from runs.audit.exports import download
from runs.downloads import Download
from runs.state.run_state import get_run
from runs.web.views.base import PageRequest, signed_in


@signed_in("GET")
def export(request: PageRequest, run_id: int) -> Download:
    return download(get_run(request.user, run_id).chain)
