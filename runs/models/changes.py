from django.db import models

from runs.models.previews import Preview
from runs.models.record import Content
from runs.models.runs import Run
from runs.models.steps import Attempt


class AppliedChanges(models.Model):
    """A change set on its way into the workspace, or already there. It comes from a preview or from one attempt.

    The row is committed before the first byte is written, so that another worker can complete it.
    """

    run = models.ForeignKey(Run, models.PROTECT, related_name="applied")
    preview = models.OneToOneField(Preview, models.PROTECT, null=True, related_name="+")
    attempt = models.OneToOneField(Attempt, models.PROTECT, null=True, related_name="+")
    changes = models.ForeignKey(Content, models.PROTECT, related_name="+", db_index=False)
    applied_at = models.DateTimeField(null=True)  # none while it is under way


class StoredFile(models.Model):
    """A file's exact bytes, from before or after one of the run's changes. Unlike all else, they are not masked."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="stored_files", db_index=False)
    hash = models.CharField(max_length=64)
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "hash"], name="one_file_for_each_hash")]
