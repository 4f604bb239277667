"""A sign of life for the health check. It is no change to a run, so it has no event."""

import logging
import threading
import time
from datetime import timedelta

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone

from runs.models import Duty, Heartbeat

logger = logging.getLogger("agentui")


def start_beating(*duties: Duty) -> None:
    threading.Thread(target=_beat_for_ever, args=duties, name="heartbeat", daemon=True).start()


def _beat_for_ever(*duties: Duty) -> None:
    term, is_failing = timedelta(seconds=settings.AGENTUI.lease_seconds), False
    while True:
        try:
            beats = [Heartbeat(duty=duty, until=timezone.now() + term) for duty in duties]
            Heartbeat.objects.bulk_create(beats, update_conflicts=True, unique_fields=["duty"], update_fields=["until"])
            is_failing = False
        except Error as error:
            if not is_failing:
                logger.warning("The heartbeat cannot be stored (%s); trying again.", str(error).strip())
            is_failing = True
            connection.close()
        time.sleep(term.total_seconds() / 3)
