from django.db import models

from runs.engine.toolkit.changes import ChangeSet
from runs.models.record import Content
from runs.models.users import User


def change_set_in(content: Content | None) -> ChangeSet:
    """The change set that is kept as this content. It is empty if there is none, or if retention has removed it."""
    return ChangeSet.model_validate(content.value) if content and isinstance(content.value, dict) else ChangeSet()


class PreviewStatus(models.TextChoices):
    RUNNING = "running"
    READY = "ready"
    FAILED = "failed"
    STALE = "stale"


class Preview(models.Model):
    """One try of a version on a draft of the workspace. Its steps are `Step` rows that belong to no run."""

    run = models.ForeignKey("Run", models.PROTECT, related_name="previews", db_index=False)
    number = models.PositiveIntegerField()
    version = models.ForeignKey("Version", models.PROTECT, related_name="+", db_index=False)
    status = models.CharField(max_length=16, choices=PreviewStatus)
    started_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+", db_index=False)
    created_at = models.DateTimeField()

    # These are set when it ends.
    ended_at = models.DateTimeField(null=True)
    hash = models.CharField(max_length=64, blank=True)
    changes = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)
    # The fingerprint that each file which it named or changed had in the real workspace.
    files = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_preview_for_each_number")]

    @property
    def named(self) -> dict[str, int | None]:
        """How events name it. That of an alternative has no version until the alternative is chosen."""
        return {"version": self.version.number or None, "preview": self.number}

    def is_still_running(self) -> bool:
        return Preview.objects.filter(pk=self.pk, status=PreviewStatus.RUNNING).exists()
