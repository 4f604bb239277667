from django.db import models

from runs.models.record import Content


class Pause(models.Model):
    """While its one row exists, no worker takes up a run and every outside call is denied.

    Nothing is stored on the runs themselves, so ending the pause leaves those that a person has paused as they are.
    """

    ONLY = 1

    id = models.PositiveSmallIntegerField(primary_key=True, default=ONLY)
    by = models.CharField(max_length=150)
    since = models.DateTimeField()
    reason = models.ForeignKey(Content, models.PROTECT, null=True, related_name="+")
