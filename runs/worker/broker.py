"""How a cluster takes jobs from django-q2's table: only while it has room, and with people taking turns."""

import logging
import time
from contextlib import suppress
from datetime import timedelta
from multiprocessing.synchronize import Semaphore

from django.conf import settings
from django.db import Error, connection
from django.db.models import Count, Min
from django.utils import timezone
from django_q.brokers.orm import ORM
from django_q.models import OrmQ

from runs.models import Queue, Run, RunStatus
from runs.worker.writer import draining

logger = logging.getLogger("agentui")

_POLL_SECONDS = 0.03
_Message = tuple[int, str]  # its id and its signed payload


class FairBroker(ORM):  # type: ignore[misc]
    """Takes one of the cluster's `places` for each job. The worker gives it back when it is done with the run."""

    def __init__(self, queue: Queue, places: Semaphore) -> None:
        super().__init__(queue.value)
        self._places = places
        self._status = RunStatus.PLANNING if queue is Queue.PLANNING else RunStatus.RUNNING

    def dequeue(self) -> list[_Message]:
        if not self._places.acquire(timeout=1):
            return []
        try:
            if not draining.value and self._has_job() and (message := self._take_next()):
                return [message]
            time.sleep(_POLL_SECONDS)
        except Error as error:
            # django-q2 would end this process, though the database may be away only for a moment.
            logger.warning("The %s queue cannot be read (%s); trying again.", self.list_key, str(error).strip())
            connection.close()
            time.sleep(1)
        self._places.release()
        return []

    def _has_job(self) -> bool:
        """Whether a job waits. This is plain SQL, because an idle server would spend most of its time in the ORM."""
        now = connection.ops.adapt_datetimefield_value(timezone.now())
        with connection.cursor() as cursor:
            cursor.execute(
                'SELECT 1 FROM django_q_ormq WHERE "key" = %s AND "lock" <= %s LIMIT 1', [self.list_key, now]
            )
            return cursor.fetchone() is not None

    def _take_next(self) -> _Message | None:
        """The oldest job of the person who has the fewest runs being worked on."""
        now = timezone.now()
        waiting = OrmQ.objects.filter(key=self.list_key, lock__lte=now)
        oldest = dict(waiting.values_list("job__run__requester").annotate(Min("pk")))
        if not oldest:
            return None
        at_work = Run.objects.filter(status=self._status, lease_until__gt=now)
        counts = dict(at_work.values_list("requester").annotate(Count("pk"))) if len(oldest) > 1 else {}
        chosen = oldest[min(oldest, key=lambda person: (counts.get(person, 0), oldest[person]))]
        payload = waiting.filter(pk=chosen).values_list("payload", flat=True).first()
        # If this cluster dies before it has claimed the run, the job comes again when a lease would have ended.
        is_ours = waiting.filter(pk=chosen).update(lock=now + timedelta(seconds=settings.AGENTUI.lease_seconds))
        return (chosen, payload) if is_ours else None

    def acknowledge(self, task_id: int) -> None:
        # A job that stays comes again, which does no harm.
        with suppress(Error):
            super().acknowledge(task_id)

    def fail(self, task_id: int) -> None:
        """Drop a job that was signed with another key, and so never reaches the worker."""
        self._places.release()
        self.acknowledge(task_id)
