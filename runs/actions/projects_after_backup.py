"""A restore must not let anyone back into a project that was closed to them after the backup."""

from runs import projects
from runs.access import rights_of
from runs.actions.members import remove_member, set_member
from runs.actions.projects import set_archived
from runs.audit.ledger import SYSTEM
from runs.engine.values import JsonObject
from runs.errors import Conflict
from runs.models import EventKind, Project, Role, User

_SETTING_A_ROLE = (EventKind.MEMBER_ADDED, EventKind.MEMBER_CHANGED)
_SWITCHES = (EventKind.PROJECT_ARCHIVED, EventKind.PROJECT_REOPENED)


def close_projects_again(events: list[JsonObject]) -> list[str]:
    """`events` are those of the system chain that the backup lacks. Returns what to tell the person who restores."""
    said, restored = [], projects.every_project()
    for project in restored:
        own = [(event["kind"], event["data"]) for event in events if event["data"].get("project") == project.name]
        said += _narrow_members(project, own)
        if not project.is_archived and [kind for kind, _ in own if kind in _SWITCHES][-1:] == [_SWITCHES[0]]:
            said.append(_archive(project))
    added = {str(event["data"].get("project")) for event in events if event["kind"] == EventKind.PROJECT_ADDED}
    lost = sorted(added - {project.name for project in restored})
    return [*said, *(f"The project {name} is newer than the backup. Add it again if you need it." for name in lost)]


def _narrow_members(project: Project, events: list[tuple[str, JsonObject]]) -> list[str]:
    """Leave each person with no more rights than they had both at the backup and at the end."""
    then = {member.user.username: Role(member.role) for member in project.members.select_related("user")}
    last = dict(then)
    for kind, data in events:
        if kind in _SETTING_A_ROLE and data.get("role") in Role.values:
            last[str(data.get("user"))] = Role(data["role"])
        elif kind == EventKind.MEMBER_REMOVED:
            last.pop(str(data.get("user")), None)
    if last == then or not last:  # it was opened since, which grants access and so is not repeated
        return []
    people = list(User.objects.filter(username__in={*then, *last}).order_by("username"))
    had = {user: then.get(user.username) if then else Role(user.role) for user in people}
    kept = {user: _lesser(role, last[user.username]) for user, role in had.items() if role and user.username in last}
    # With no member it would be open to everyone. An admin gains nothing by being one.
    kept = kept or dict.fromkeys(User.objects.filter(role=Role.ADMIN).order_by("pk")[:1], Role.ADMIN)
    if not kept:
        return [f"The members of {project.name} are as they were at the backup. Check them on the Team page."]
    if {user.username: role for user, role in kept.items()} == then:
        return []
    for user, role in kept.items():
        set_member(SYSTEM, project, user, role)
    for user in people:
        if user not in kept:
            remove_member(SYSTEM, project, user)
    listed = ", ".join(f"{user.username} ({role})" for user, role in kept.items())
    return [f"Access to {project.name} was narrowed after the backup, so its members are now: {listed}."]


def _lesser(then: Role, last: Role) -> Role:
    """Where neither role includes the other, the later one counts, as it does for a person's own role."""
    return then if rights_of(then) <= rights_of(last) else last


def _archive(project: Project) -> str:
    try:
        set_archived(project, archived=True)
    except Conflict as refusal:
        return f"The project {project.name} was archived after the backup, and is now in use again. {refusal.message}"
    return f"The project {project.name} stays archived."
