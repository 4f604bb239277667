from django.db import models
from django.db.models import Q

from runs.models.projects import Project
from runs.models.record import Content
from runs.models.users import User


class OutsideTool(models.Model):
    """A tool that an agent has offered. Both of its descriptions are entries of an MCP `tools/list` reply.

    Whether it is allowed, and whether it only reads, is said by the policy alone.
    """

    project = models.ForeignKey(Project, models.PROTECT, related_name="outside_tools", db_index=False)
    name = models.CharField(max_length=128)
    accepted = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+")  # the one in force
    offered = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+")  # one that is not
    is_dismissed = models.BooleanField(default=False)  # so the same offer does not wait again
    offered_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    offered_at = models.DateTimeField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["project", "name"], name="one_outside_tool_of_each_name"),
            models.CheckConstraint(
                condition=Q(accepted__isnull=False) | Q(offered__isnull=False), name="outside_tool_is_described"
            ),
        ]
