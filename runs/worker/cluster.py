"""A django-q2 cluster for one queue, which lives and dies as a whole."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from django.conf import settings
from django.db import Error, connection
from django.utils import timezone
from django_q.brokers.orm import ORM
from django_q.cluster import Sentinel
from django_q.models import OrmQ

from runs import installation
from runs.actions.announcing import layer
from runs.models import Duty
from runs.worker.heartbeat import start_beating
from runs.worker.rush import should_hold_jobs
from runs.worker.writer import draining

logger = logging.getLogger("agentui")

_POLL = 0.03


class _Broker(ORM):  # type: ignore[misc]
    """Outlasts a database that is away. The plain one ends its process, and so every side effect under way."""

    def dequeue(self) -> object:
        try:
            if self._has_job() and not should_hold_jobs():
                return super().dequeue()
            time.sleep(_POLL)
            return None
        except Error as error:
            logger.warning("The %s queue cannot be read (%s); trying again.", self.list_key, str(error).strip())
            connection.close()
            time.sleep(1)
            return None

    def _has_job(self) -> bool:
        """In SQL, because building the query with the ORM at each poll is most of what an idle server would do."""
        now = connection.ops.adapt_datetimefield_value(timezone.now())
        with connection.cursor() as cursor:
            cursor.execute('SELECT 1 FROM django_q_ormq WHERE "key" = %s AND "lock" < %s LIMIT 1', [self.list_key, now])
            return cursor.fetchone() is not None

    def acknowledge(self, task_id: int) -> None:
        # A job that stays comes again at the next start, which does no harm.
        with suppress(Error):
            super().acknowledge(task_id)


class _Sentinel(Sentinel):  # type: ignore[misc]
    def spawn_cluster(self) -> None:
        # Before the fork: a service manager sends SIGTERM to every process, and a worker must not die of it.
        signal.signal(signal.SIGTERM, self._drain)
        super().spawn_cluster()

    def _drain(self, number: int, frame: object) -> None:
        draining.value = True
        # From another thread: this one may be holding the event's lock.
        threading.Thread(target=self.stop_event.set).start()

    def reincarnate(self, process: object) -> None:
        # A killed worker can take the queue's lock with it, and then no other gets a job.
        _end_cluster()


def _end_cluster() -> None:
    """The supervisor starts a new one."""
    with suppress(OSError):  # the log's disk may be full
        sys.stderr.flush()
    os.killpg(0, signal.SIGKILL)


def _load_for_workers() -> None:
    """Once here, not in each worker."""
    import_module("runs.worker.jobs")
    if installation.has_model():
        import_module("runs.engine.llm.claude")
    if settings.AGENTUI.mcp:
        import_module("runs.engine.tools.mcp")
    if settings.AGENTUI.redis_url:
        layer()
    gc.freeze()  # or each worker's collector would copy the memory that they share


def run_cluster(queue: str, on_ready: Callable[[], None]) -> None:
    _load_for_workers()
    # Jobs that a dead cluster had taken. If a live one has them, they come twice, which does no harm.
    OrmQ.objects.filter(key=queue).update(lock=timezone.now())
    # Under another default, django-q2's locks would have names, and outlive a killed cluster.
    multiprocessing.set_start_method("fork", force=True)
    sentinel = _Sentinel(multiprocessing.Event(), multiprocessing.Event(), uuid.uuid4(), _Broker(queue), start=False)
    try:
        sentinel.spawn_cluster()
        start_beating(Duty(queue))  # a thread, so not before the forks
        on_ready()
        sentinel.guard()
    except Exception:
        # An ordinary exit would wait for ever for the workers.
        logger.exception("The %s cluster broke.", queue)
        _end_cluster()
