"""The roles, the rights of each, and which role a person has in which project."""

from collections.abc import Collection, Mapping
from enum import StrEnum
from typing import Literal, overload

from django.db.models import Exists, OuterRef, Q, QuerySet, prefetch_related_objects

from runs.models import Member, Project, Role, User


class Right(StrEnum):
    SUBMIT = "submit tasks"
    EDIT = "edit or cancel runs"
    DECIDE = "decide on plans and steps"
    OVERRIDE = "override the policy"
    SEE_ALL = "see other people's runs"
    MANAGE = "manage users and tokens"


_RIGHTS = {
    Role.REQUESTER: {Right.SUBMIT, Right.EDIT},
    Role.OPERATOR: {Right.SUBMIT, Right.EDIT, Right.DECIDE, Right.SEE_ALL},
    Role.AUDITOR: {Right.SEE_ALL},
    Role.ADMIN: set(Right),
}


def rights_of(role: Role) -> set[Right]:
    return _RIGHTS[role]


def _role(user: User, as_member: str | None, *, has_members: bool) -> Role | None:
    if not user.is_active:
        return None
    own = user.role if user.role == Role.ADMIN or not has_members else as_member
    if own and user.agent_token:  # an agent can read its own token, so that gives no more than a requester has
        return Role.REQUESTER if Right.SUBMIT in rights_of(Role(own)) else None
    return Role(own) if own else None


def _allows(role: Role | None, right: Right, project: Project) -> bool:
    return role is not None and right in rights_of(role) and (right is Right.SEE_ALL or not project.is_archived)


def role_in(user: User, project: Project) -> Role | None:
    """The role that counts in this project. None for someone who must not learn that it exists.

    The members are read once for each loaded project, so asking about many people costs one query.
    """
    prefetch_related_objects([project], "members")
    roles = {member.user_id: member.role for member in project.members.all()}
    return _role(user, roles.get(user.pk), has_members=bool(roles))


def roles_of_each(users: Collection[User]) -> dict[User, dict[Project, Role]]:
    """Each person's role in each project that they may see, by the projects' names. It takes two queries at most."""
    every = list(Project.objects.annotate(has_members=Exists(_members_of("pk"))).order_by("name"))
    rows = Member.objects.filter(user__in=users) if any(each.has_members for each in every) else ()
    as_member = {(row.user_id, row.project_id): row.role for row in rows}
    return {
        user: {
            each: role
            for each in every
            if (role := _role(user, as_member.get((user.pk, each.pk)), has_members=each.has_members))
        }
        for user in users
    }


def _members_of(project: str) -> QuerySet[Member]:
    return Member.objects.filter(project=OuterRef(project))


def roles_of(user: User) -> dict[Project, Role]:
    return roles_of_each([user])[user] if user.remembered_roles is None else user.remembered_roles


def remember_roles(user: User) -> None:
    """For a request that only reads, whose page asks for them many times. The user must not outlive that request."""
    user.remembered_roles = roles_of(user)


def with_right(roles: Mapping[Project, Role], right: Right) -> list[Project]:
    """Those of one person's projects in which they have this right."""
    return [project for project, role in roles.items() if _allows(role, right, project)]


def requester_sees_all() -> Q:
    """A condition on runs: the role of whoever asked for it lets them see all of it."""
    roles, members = [role for role in Role if Right.SEE_ALL in rights_of(role)], _members_of("project")
    as_member = Exists(members.filter(user=OuterRef("requester"), role__in=roles))
    return Q(requester__role=Role.ADMIN) | Q(as_member) | Q(~Exists(members), requester__role__in=roles)


def may_read_installation(user: User) -> bool:
    """Whether they may read the record of what belongs to no project, such as users. Their own role decides that."""
    return user.is_active and not user.agent_token and Right.SEE_ALL in rights_of(Role(user.role))


def reads_everything(user: User) -> bool:
    """Whether they may read all of the installation, with every project in it."""
    return may_read_installation(user) and len(visible_projects(user, Right.SEE_ALL)) == Project.objects.count()


def visible_projects(user: User, right: Right | None = None) -> list[Project]:
    """The projects that this person may see, archived ones too, or only those in which they have this right."""
    return with_right(roles_of(user), right) if right else list(roles_of(user))


@overload
def may(user: User, right: Literal[Right.MANAGE]) -> bool: ...
@overload
def may(user: User, right: Right, project: Project) -> bool: ...
def may(user: User, right: Right, project: Project | None = None) -> bool:
    """Every right but MANAGE is held in a project. MANAGE belongs to the installation's admins alone."""
    if right is Right.MANAGE:
        return user.is_active and not user.agent_token and right in rights_of(Role(user.role))
    if project is None:
        raise TypeError(f"Right.{right.name} is held in a project. Say in which, or use `visible_projects`.")
    return _allows(role_in(user, project), right, project)
