"""Who is in a project, and in which role. These changes go in the system chain."""

from runs.actions.users import managing
from runs.audit.ledger import Actor
from runs.errors import Conflict
from runs.models import EventKind, Member, Project, Role, User


def set_member(actor: Actor, project: Project, user: User, role: Role) -> None:
    """Add the person, or change their role. The first member closes the project to everyone else but admins."""
    with managing(actor) as ledger:
        before = Member.objects.filter(project=project, user=user).values_list("role", flat=True).first()
        if before == role:
            return
        Member.objects.update_or_create(project=project, user=user, defaults={"role": role})
        data = {"project": project.name, "user": user.username, "role": role}
        if before:
            ledger.record(EventKind.MEMBER_CHANGED, data | {"before": before})
        else:
            ledger.record(EventKind.MEMBER_ADDED, data)


def remove_member(actor: Actor, project: Project, user: User, *, may_open: bool = False) -> None:
    """A project without members is open to everyone, so its last one is removed only if that is meant."""
    with managing(actor) as ledger:
        members = Member.objects.filter(project=project)
        if not members.filter(user=user).exists():
            return
        if not (may_open or members.exclude(user=user).exists()):
            raise Conflict(
                "last_member",
                f"{user.username} is the last member of {project.name}, and without members it would be open to "
                "everyone. Add another member first, or open it on its page under Team.",
            )
        members.filter(user=user).delete()
        ledger.record(EventKind.MEMBER_REMOVED, {"project": project.name, "user": user.username})
