from django.db import models


class Duty(models.TextChoices):
    PLANNING = "planning"
    EXECUTION = "execution"
    REAPER = "reaper"


class Heartbeat(models.Model):
    """The time until which some process, on any machine, has promised to do a duty."""

    duty = models.CharField(max_length=16, choices=Duty, primary_key=True)
    until = models.DateTimeField()
