"""Runs that wait because their project has another workspace than the one that they were submitted in."""

from collections import Counter
from pathlib import Path

from django.db.models import F, Q

from runs.engine.text import repair
from runs.models import Project, Run
from runs.models.projects import path_from
from runs.models.runs import LIVE


def why_it_waits(run: Run) -> str | None:
    """What people are told about such a run. None for any other run."""
    if run.has_ended or run.is_workspace_served:
        return None
    served = run.project.real_workspace
    who, again = (
        ("its project", "the project is given") if run.project.key else ("the server", "the server is started with")
    )
    return repair(
        f"This run belongs to the workspace {run.workspace}, but {who} now works in {served}. "
        f"It goes on by itself when {again} its workspace again. "
        "If the folder has moved, leave a link to it at the old path. Otherwise, cancel the run and submit it again."
    )


def waits_for_its_workspace() -> Q:
    """A filter for such runs. Making it costs one query, and one look at each folder that unfinished runs have."""
    in_use = Project.objects.filter(runs__status__in=LIVE).annotate(of_runs=F("runs__stored_workspace")).distinct()
    elsewhere = Q(pk__in=[])
    for project in in_use:
        if not Run(project=project, stored_workspace=project.of_runs).is_workspace_served:
            elsewhere |= Q(project=project, stored_workspace=project.of_runs)
    return Q(status__in=LIVE, is_external=False) & elsewhere


def awaited_workspaces() -> Counter[Path]:
    """How many runs wait for each folder."""
    stored = Run.objects.filter(waits_for_its_workspace()).values_list("stored_workspace", flat=True)
    return Counter(map(path_from, stored))
