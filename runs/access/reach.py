"""Which projects, runs and grants a person can reach, and the refusals for those that they cannot."""

from typing import Literal, overload

from django.db.models import Q, QuerySet

from runs.access.roles import Right, may, rights_of, role_in, roles_of, visible_projects, with_right
from runs.engine.text import repair
from runs.engine.values import shorten
from runs.errors import Conflict, Forbidden, NotFound, Refusal
from runs.models import Grant, Project, Run, User
from runs.models.runs import RunQuerySet

NO_PROJECT = "You are in no project. Ask an admin to add you to one."


def find_project(user: User, name: str | None, right: Right | None = None) -> Project:
    """The project of this name, in which the person must have `right` if one is given.

    With no name, it is the default project or else the person's only one. A project that they may not see gets the
    same answer as one that does not exist.
    """
    visible = {project.name: project for project in visible_projects(user)}
    if name and name not in visible:
        raise no_such_project(name)
    in_use = [project for project in visible.values() if not project.is_archived]
    if not name and not in_use:
        raise Forbidden("no_project", NO_PROJECT)
    project = visible[name] if name else next((each for each in in_use if each.name == Project.DEFAULT), in_use[0])
    if not name and project.name != Project.DEFAULT and len(in_use) > 1:
        raise Refusal("project_needed", f"Say which project is meant: {', '.join(each.name for each in in_use)}.")
    if right:
        require(user, right, project)
    return project


def visible_runs(user: User) -> RunQuerySet:
    roles = roles_of(user)
    overseen = with_right(roles, Right.SEE_ALL)
    others = [project for project in roles if project not in overseen]
    return Run.objects.filter(Q(project__in=overseen) | Q(_own_runs(user), project__in=others))


def _own_runs(user: User) -> Q:
    """An agent token reaches the runs that it submitted, and the external runs that its owner submitted in person."""
    of_agent = Q(agent_token=user.agent_token) | Q(agent_token=None, is_external=True) if user.agent_token else Q()
    return Q(of_agent, requester=user)


def may_see(user: User, run: Run) -> bool:
    """The condition of `visible_runs`, for a run that is loaded."""
    is_handed_over = run.agent_token is None and run.is_external
    is_own = run.requester_id == user.pk and (user.agent_token in (None, run.agent_token) or is_handed_over)
    return may(user, Right.SEE_ALL, run.project) or (is_own and role_in(user, run.project) is not None)


def _forbidden(user: User, role: str, right: Right) -> Forbidden:
    return Forbidden("forbidden", f"{'An agent token' if user.agent_token else f'The {role} role'} may not {right}.")


def no_such_run(run_id: int) -> NotFound:
    return NotFound("not_found", f"There is no run {run_id}, or you may not see it.")


def no_such_project(name: str) -> NotFound:
    return NotFound("not_found", f"There is no project {shorten(repair(name), 64)}, or you may not see it.")


@overload
def require(user: User, right: Literal[Right.MANAGE]) -> None: ...
@overload
def require(user: User, right: Right, place: Run | Project) -> None: ...
def require(user: User, right: Right, place: Run | Project | None = None) -> None:
    """Refuse unless the person may see this run or project, and has the right there."""
    if right is Right.MANAGE:
        if not may(user, right):
            raise _forbidden(user, user.role, right)
        return
    if place is None:
        raise TypeError(f"Right.{right.name} is held in a project. Give a run or a project.")
    project = place.project if isinstance(place, Run) else place
    role = role_in(user, project)
    if isinstance(place, Run) and not may_see(user, place):
        raise no_such_run(place.pk)
    if role is None:
        raise no_such_project(project.name)
    if right not in rights_of(role):
        raise _forbidden(user, role, right)
    if not may(user, right, project):
        raise Conflict("project_archived", f"The project {project.name} is archived, so it can only be read.")


def require_may_comment(user: User, run: Run) -> None:
    """A comment stands under a person's name, so their agent could pass its own words off as a reviewer's."""
    require(user, Right.EDIT, run)
    if user.agent_token:
        raise Forbidden("forbidden", "An agent token may not comment.")


def require_somewhere(user: User, right: Right) -> list[Project]:
    """For a page that spans projects: those in which the person has this right. It refuses if there is none."""
    if found := visible_projects(user, right):
        return found
    roles = {role for project, role in roles_of(user).items() if not project.is_archived}
    message = f"The {' or '.join(sorted(roles))} role may not {right}." if roles else NO_PROJECT
    raise Forbidden("forbidden", message)


def visible_grants(user: User) -> QuerySet[Grant]:
    """Whoever does not see all of a project sees the grants for their own agents there."""
    roles = roles_of(user)
    own = Q(Q(run=None) | Q(run__in=Run.objects.filter(_own_runs(user))), owner=user, project__in=list(roles))
    return Grant.objects.filter(Q(project__in=with_right(roles, Right.SEE_ALL)) | own)


def find_submitter(project: Project, name: str) -> User:
    """The person of this name, if their agents can work in the project."""
    user = User.objects.filter(username=name).first() if name.isprintable() else None
    if user is None or not may(user, Right.SUBMIT, project):
        raise Refusal("invalid_request", f"Nobody named {shorten(name)} may submit tasks in {project.name}.")
    return user
