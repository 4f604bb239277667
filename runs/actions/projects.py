"""Making the default project, and pointing it at the folders that `serve` was given."""

from runs.actions.change import system_change
from runs.audit.ledger import SYSTEM
from runs.engine.text import repair
from runs.engine.values import JsonObject
from runs.models import EventKind, Project, Run
from runs.models.projects import stored_path
from runs.projects import default_project, described_by_settings


def follow_settings() -> Project:
    """Only `serve` calls this. Other commands do not see its flags, and would point the project somewhere else."""
    wanted = described_by_settings()
    with system_change(SYSTEM) as ledger:
        project = default_project()
        if _stored_places(project) != _stored_places(wanted):
            Project.objects.filter(pk=project.pk).update(**_stored_places(wanted))
            places = {"before": _places(project), "after": _places(wanted)}
            ledger.record(EventKind.PROJECT_CHANGED, {"project": project.name} | places)
        project.runs.filter(stored_workspace=Run.UNKNOWN_WORKSPACE).update(
            stored_workspace=stored_path(wanted.real_workspace)
        )
    return default_project()


def _stored_places(project: Project) -> dict[str, str]:
    return {name: getattr(project, name) for name in ("stored_workspace", "stored_policy", "stored_mcp")}


def _places(project: Project) -> JsonObject:
    paths = {"workspace": project.workspace, "policy": project.policy, "mcp": project.mcp}
    return {name: path and repair(str(path)) for name, path in paths.items()}
