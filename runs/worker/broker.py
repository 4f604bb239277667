"""How a cluster takes jobs from django-q2's table: only while it has room, and with people taking turns."""

import logging
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from multiprocessing.synchronize import Semaphore

from django.conf import settings
from django.db import Error, connection
from django.db.models import Count, Min, Q
from django.utils import timezone
from django_q.brokers.orm import ORM
from django_q.models import OrmQ

from runs.models import PreviewStatus, Queue, Run, RunStatus
from runs.models.runs import LIVE
from runs.worker.writer import draining

logger = logging.getLogger("agentui")

_POLL_SECONDS = 0.03
_Message = tuple[int, str]  # its id and its signed payload


class FairBroker(ORM):  # type: ignore[misc]
    """Takes one of a queue's `places` for each job. The worker gives it back when it is done with the run."""

    def __init__(self, places: Mapping[Queue, Semaphore]) -> None:
        super().__init__()
        self._places = places
        self._last_taken: dict[int, Queue] = {}
        self._extra_places: Counter[Queue] = Counter()  # given out beyond the limit, and not yet taken back

    def dequeue(self) -> list[_Message]:
        self._last_taken, messages = {}, []
        try:
            for queue in () if draining.value else _queues_with_jobs():
                if message := self._take_if_room(queue):
                    self._last_taken[message[0]] = queue
                    messages.append(message)
        except Error as error:
            # django-q2 would end this process, though the database may be away only for a moment.
            logger.warning("The queue of jobs cannot be read (%s); trying again.", str(error).strip())
            connection.close()
            time.sleep(1)
        if not messages:
            time.sleep(_POLL_SECONDS)
        return messages

    def _take_if_room(self, queue: Queue) -> _Message | None:
        while self._extra_places[queue] and self._places[queue].acquire(block=False):
            self._extra_places[queue] -= 1
        if not self._places[queue].acquire(block=False):
            # The runs in all the places may be waiting for the changes that a dead worker left half applied.
            urgent = _take_next(queue, Q(job__run__applying_to__isnull=False))
            self._extra_places[queue] += urgent is not None
            return urgent
        message = None
        try:
            message = _take_next(queue, Q())
        finally:
            if message is None:
                self._places[queue].release()
        return message

    def acknowledge(self, task_id: int) -> None:
        # A job that stays comes again, which does no harm.
        with suppress(Error):
            super().acknowledge(task_id)

    def fail(self, task_id: int) -> None:
        """Drop a job that was signed with another key, and so never reaches the worker."""
        self._places[self._last_taken[task_id]].release()
        self.acknowledge(task_id)


def _queues_with_jobs() -> list[Queue]:
    """In SQL, because building the query with the ORM at each poll is most of what an idle server would do."""
    now = connection.ops.adapt_datetimefield_value(timezone.now())
    with connection.cursor() as cursor:
        cursor.execute('SELECT DISTINCT "key" FROM django_q_ormq WHERE "lock" <= %s', [now])
        return [Queue(key) for (key,) in cursor.fetchall() if key in Queue.values]


def _take_next(queue: Queue, among: Q) -> _Message | None:
    """The oldest job of the person who has the fewest runs being worked on."""
    now = timezone.now()
    waiting = OrmQ.objects.filter(key=queue, lock__lte=now)
    oldest = dict(waiting.filter(among).values_list("job__run__requester").annotate(Min("pk")))
    if not oldest:
        return None
    planning = Q(status=RunStatus.PLANNING) & ~Q(preview__status=PreviewStatus.RUNNING)
    at_work = Run.objects.filter(
        planning if queue is Queue.PLANNING else ~planning, status__in=LIVE, lease_until__gt=now
    )
    counts = dict(at_work.values_list("requester").annotate(Count("pk"))) if len(oldest) > 1 else {}
    chosen = oldest[min(oldest, key=lambda person: (counts.get(person, 0), oldest[person]))]
    payload = waiting.filter(pk=chosen).values_list("payload", flat=True).first()
    # If this cluster dies before it has claimed the run, the job comes again when a lease would have ended.
    is_ours = waiting.filter(pk=chosen).update(lock=now + timedelta(seconds=settings.AGENTUI.lease_seconds))
    return (chosen, payload) if is_ours else None
