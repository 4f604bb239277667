"""Grants, which let an outside agent's calls of one tool pass without a person."""

from django.db import models

from runs.engine.values import JsonObject
from runs.models.projects import Project
from runs.models.record import Content
from runs.models.runs import Run
from runs.models.users import User


class Grant(models.Model):
    """It lasts either for one run, or until a moment. Its pattern never changes."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+", db_index=False)  # whose agents it is for
    run = models.ForeignKey(Run, models.PROTECT, null=True, related_name="grants")
    expires_at = models.DateTimeField(null=True)
    stored_workspace = models.TextField()  # its paths and commands were meant for this folder, and for no other
    tool = models.TextField()
    source = models.ForeignKey(Content, models.PROTECT, related_name="+", db_index=False)  # a `CallPattern`
    plan_call = models.PositiveIntegerField(null=True)  # the number of the call whose plan it came with
    givers = models.ManyToManyField(User, related_name="+")
    created_at = models.DateTimeField()
    is_revoked = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(run__isnull=True) ^ models.Q(expires_at__isnull=True),
                name="grant_for_a_run_or_until_a_moment",
            )
        ]
        indexes = [models.Index(fields=["expires_at"], name="grants_by_expiry")]

    @property
    def named(self) -> JsonObject:
        """How events name it. Those of a grant for one run are in that run's chain, and the others in the system's."""
        elsewhere = {} if self.run_id else {"project": self.project.name, "owner": self.owner.username}
        return {"grant": self.pk, "tool": self.tool} | elsewhere
