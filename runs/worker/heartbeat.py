"""A sign of life for the health check. It is no change to a run, so it has no event."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from runs.models import Duty, Heartbeat
from runs.worker.repeating import repeat_in_background


def start_beating(*duties: Duty) -> None:
    term = timedelta(seconds=settings.AGENTUI.lease_seconds)

    def beat() -> None:
        beats = [Heartbeat(duty=duty, until=timezone.now() + term) for duty in duties]
        Heartbeat.objects.bulk_create(beats, update_conflicts=True, unique_fields=["duty"], update_fields=["until"])

    repeat_in_background("The heartbeat", beat, pause=term.total_seconds() / 3)
