"""Whether a project may have a workspace, a policy file and an MCP file. Only commands on the server choose them."""

import os
from pathlib import Path

from django.conf import settings

from runs import projects
from runs.engine.mcp.servers import load_servers
from runs.engine.policy.file import load_policy
from runs.engine.text import repair
from runs.errors import Conflict, Refusal
from runs.models import Project
from runs.models.projects import is_inside, is_same_folder
from runs.state.policy_history import fault_alone


def require_usable(project: Project, *, before: Project | None = None) -> None:
    """Refuse a workspace or a file that cannot work. What the project had `before` is not judged again."""
    if not (before and before.workspace == project.workspace):
        _require_folder(project.workspace)
    is_new_policy = not (before and before.policy == project.policy) and not project.has_policy_in_data_folder
    if is_new_policy and (error := load_policy(project.policy).error):
        raise Refusal("invalid_policy", repair(fault_alone(error)))
    if not (before and before.mcp == project.mcp) and (error := load_servers(project.mcp, project.workspace).error):
        raise Refusal("invalid_mcp_file", repair(error))


def _require_folder(workspace: Path) -> None:
    if not os.path.isdir(workspace):  # noqa: PTH112  (Path's own can raise)
        raise Refusal("invalid_workspace", repair(f"{workspace} is not a folder. Create it, or name another."))
    if is_inside(workspace, settings.AGENTUI.data):
        raise Refusal("invalid_workspace", repair(f"{workspace} is in agentui's data folder. Name another folder."))


def require_apart(project: Project) -> None:
    """Refuse a workspace that overlaps that of another project in use, and a policy file that another one has."""
    for other in (each for each in projects.in_use() if each.name != project.name):
        if relation := _overlap(project, other):
            message = f"{project.workspace} {relation} the workspace of the project {other.name}, {other.workspace}."
            raise Conflict("workspace_taken", repair(f"{message} Projects must not share files. Name another folder."))
        if is_same_folder(project.policy, other.policy):
            message = f"{project.policy} is the policy of the project {other.name}, whose admins can add to it."
            raise Conflict("policy_taken", repair(f"{message} Give this project a copy."))


def _overlap(project: Project, other: Project) -> str | None:
    if project.has_workspace(other.workspace):
        return "is"
    # The sample lies in the data folder, which no tool of a project around it can reach.
    if any(each.has_workspace(settings.AGENTUI.sample_workspace) for each in (project, other)):
        return None
    if is_inside(project.workspace, other.workspace):
        return "is inside"
    return "contains" if is_inside(other.workspace, project.workspace) else None
