from django.db import models
from django.utils import timezone


class Duty(models.TextChoices):
    PLANNING = "planning"
    EXECUTION = "execution"
    REAPER = "reaper"


class Heartbeat(models.Model):
    """The time until which some process, on any machine, has promised to do a duty."""

    duty = models.CharField(max_length=16, choices=Duty, primary_key=True)
    until = models.DateTimeField()

    @classmethod
    def by_duty(cls) -> dict[str, bool]:
        """For each duty, whether some process does it now."""
        alive = set(cls.objects.filter(until__gt=timezone.now()).values_list("duty", flat=True))
        return {duty: duty in alive for duty in Duty.values}
