from django.db import models

from runs.models.projects import Project
from runs.models.users import Role, User


class Member(models.Model):
    """A person's role in one project. A project with no members is open to everyone, in their own roles."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="members", db_index=False)
    user = models.ForeignKey(User, models.PROTECT, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_role_in_each_project")]
