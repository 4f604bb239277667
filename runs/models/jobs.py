from django.db import models

from runs.models.runs import Run


class Queue(models.TextChoices):
    PLANNING = "planning"
    EXECUTION = "execution"


class Job(models.Model):
    """Ties a message in django-q2's queue to the run that it is for, until a worker has looked at that run.

    The run is the primary key, so no run can have two jobs waiting.
    """

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="job")
    message = models.OneToOneField("django_q.OrmQ", models.CASCADE, related_name="job")
