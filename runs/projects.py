"""What a project gives its runs, in the forms that the engine takes: the policy, the MCP servers and the scope.

Only the functions that find projects or read their accepted tools use the database, and `scope_of` the first time that
it is given a run which reverts another. The rest read files, so any thread may call them.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from django.conf import settings
from django.db.models import prefetch_related_objects

from runs import installation, masking
from runs.engine.mcp.listed_tools import external_file
from runs.engine.mcp.servers import ServerFile, load_servers
from runs.engine.policy.file import PolicyFile, load_policy
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.empty_workspace import EmptyWorkspace
from runs.engine.toolkit.paths import PathRules
from runs.engine.toolkit.scope import Scope
from runs.engine.tools.assemble import ServerListings, assemble_scope, for_outside_agent
from runs.engine.tools.revert import Revert
from runs.engine.values import JsonObject
from runs.models import Project, Run
from runs.models.previews import change_set_in
from runs.models.projects import is_same_folder, stored_path

# By the project's name: its latest scope, and all that it was made from.
_scopes: dict[str, tuple[object, Scope]] = {}
# By the project's name: its `tools_stamp`, and its accepted tools as they were read for that.
_accepted: dict[str, tuple[str, JsonObject]] = {}
_NONE_ACCEPTED: tuple[str, JsonObject] = ("", {})
# By the project's name, as `every_project` last found them.
_owned: dict[str, "_Owned"] = {}


@dataclass(frozen=True)
class _Owned:
    """What the tools of other projects must not reach, with links resolved."""

    workspace: Path
    files: tuple[Path, ...]
    is_archived: bool

    @classmethod
    def by(cls, project: Project) -> "_Owned":
        external = external_file(policy_of(project), project.policy)
        files = (Path(os.path.realpath(file)) for file in (*_own_files(project), external) if file)
        return cls(project.real_workspace, tuple(files), project.is_archived)


def every_project() -> list[Project]:
    """Read the projects, and from now on have their secrets masked and their files kept from each other's tools.

    Masking and scopes cannot look the projects up, because they are also used where the database may not be. So each
    request, job and command calls this before it stores or shows anything, and a worker does while it holds runs.
    """
    global _owned
    found = list(Project.objects.order_by("name"))
    masking.cover(found)
    if (owned := {project.name: _Owned.by(project) for project in found if len(found) > 1}) != _owned:
        _owned = owned
    for project in found:
        if _accepted.get(project.name, _NONE_ACCEPTED)[0] != project.tools_stamp:
            _accepted[project.name] = project.tools_stamp, read_accepted_tools(project)
    return found


def read_accepted_tools(project: Project) -> JsonObject:
    """The entry of each, by its name."""
    tools = project.outside_tools.filter(accepted__isnull=False).select_related("accepted").order_by("name")
    return {tool.name: tool.accepted.value for tool in tools if tool.accepted}


def in_use() -> list[Project]:
    """The projects that are not archived."""
    return [project for project in every_project() if not project.is_archived]


def default_project() -> Project:
    return {project.name: project for project in every_project()}[Project.DEFAULT]


def described_by_settings() -> Project:
    """The default project as it would be if `serve` were started with this process's settings. It is not saved."""
    config = settings.AGENTUI
    return Project(
        name=Project.DEFAULT,
        stored_workspace=stored_path(config.workspace),
        stored_policy=stored_path(config.policy),
        stored_mcp=stored_path(config.mcp) if config.mcp else "",
    )


def policy_file(project: Project) -> PolicyFile:
    """The policy as it stands now. Whether it has an error also depends on which tools there are."""
    return scope(project).policy_file


def policy_of(project: Project) -> Policy:
    """The policy's rules alone, for lists that span projects. It is cheaper than `policy_file`, and has no error."""
    return load_policy(project.policy).policy


def server_file(project: Project) -> ServerFile:
    return load_servers(project.mcp, project.real_workspace, project.key)


def faults_of(project: Project) -> list[str]:
    """What is wrong with its policy file and its MCP file."""
    return [error for error in (policy_file(project).error, server_file(project).error) if error]


def scope_of(run: Run) -> Scope:
    """The scope of the run's project. While the project has another workspace than the run, it has no files at all."""
    of_project = scope_to_revert(run.reverts) if run.reverts else scope(run.project)
    if run.has_own_folder:
        return for_outside_agent(of_project, run.workspace)
    if run.is_external:
        of_project = for_outside_agent(of_project)
    if is_same_folder(run.workspace, of_project.workspace.rules.root):
        return of_project
    return replace(of_project, workspace=EmptyWorkspace(PathRules(run.workspace, of_project.policy.paths)))


def outside_scope(place: Run | Project) -> Scope:
    """The scope in which the calls of this external run are checked, or those of a new one in this project."""
    return (scope_of(place) if isinstance(place, Run) else for_outside_agent(scope(place))).for_run(execute=False)


def scope_to_revert(run: Run) -> Scope:
    """The scope of a run that reverts this one. Its only tool is the step that does so."""
    return replace(scope(run.project), catalog={Revert.name: revert_of(run)}, outages={})


def revert_of(run: Run) -> Revert:
    prefetch_related_objects([run], "project", "applied__changes")
    rows = sorted((row for row in run.applied.all() if row.applied_at), key=lambda row: row.pk)
    return Revert([change_set_in(row.changes) for row in rows])


def scope(project: Project) -> Scope:
    """The project's files are read for each call, and the same scope is returned for as long as they are unchanged."""
    policy, listed = load_policy(project.policy), _listings_of(project)
    stamp, accepted = _accepted.get(project.name, _NONE_ACCEPTED)
    made_from = (
        (settings.AGENTUI, tuple(settings.AGENTUI_EXTRA_TOOLS)),
        (project.real_workspace, project.policy, project.mcp, _owned, stamp),
        (policy, listed, masking.stamp_of(external_file(policy.policy, project.policy))),
    )
    latest = _scopes.get(project.name)
    if latest is None or latest[0] != made_from:
        latest = _scopes[project.name] = made_from, new_scope(project, policy, listed, accepted)
    return latest[1]


def new_scope(
    project: Project, policy: PolicyFile, listed: ServerListings | None = None, accepted: JsonObject | None = None
) -> Scope:
    """The project's scope as it would be with this policy, and with these listings and accepted tools if given."""
    assembled = assemble_scope(
        policy,
        project.workspace,
        _listings_of(project) if listed is None else listed,
        external_file(policy.policy, project.policy),
        protected=[
            *settings.AGENTUI.protected,
            installation.listings().folder,
            *_own_files(project),
            *_of_others(project),
        ],
        has_model=installation.has_model(),
        more_tools=installation.extra_tools(),
        accepted=_accepted.get(project.name, _NONE_ACCEPTED)[1] if accepted is None else accepted,
    )
    return replace(assembled, mask=masking.mask)


def _own_files(project: Project) -> list[Path]:
    return [project.policy, *filter(None, [project.mcp]), *server_file(project).env_files]


def _of_others(project: Project) -> Iterator[Path]:
    own = project.real_workspace
    for other in (owned for name, owned in _owned.items() if name != project.name):
        yield from other.files
        # An archived project's folder can be given to another project.
        is_handed_over = other.is_archived and (
            own.is_relative_to(other.workspace) or other.workspace.is_relative_to(own)
        )
        if not is_handed_over:
            yield other.workspace


def _listings_of(project: Project) -> ServerListings:
    return [(server, installation.listings().read(server)) for server in server_file(project).servers]
