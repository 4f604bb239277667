"""A django-q2 cluster for one queue, which lives and dies as a whole."""

import os
import signal
import sys
import threading
import uuid
from importlib import import_module

from django.utils import timezone
from django_q.cluster import Sentinel, get_mp_context
from django_q.models import OrmQ

from runs import installation
from runs.worker.writer import draining


class _Sentinel(Sentinel):  # type: ignore[misc]
    def spawn_cluster(self) -> None:
        super().spawn_cluster()
        # After the fork, so that the workers do not inherit the handler.
        signal.signal(signal.SIGTERM, self._drain)

    def _drain(self, number: int, frame: object) -> None:
        draining.value = True
        # From another thread: this one may be holding the event's lock.
        threading.Thread(target=self.stop_event.set).start()

    def reincarnate(self, process: object) -> None:
        # A killed worker can take the queue's lock with it, and then no other gets a job.
        # The supervisor starts a new cluster.
        sys.stderr.flush()
        os.killpg(0, signal.SIGKILL)


def run_cluster(queue: str) -> None:
    # Once here, not in each worker.
    import_module("runs.worker.jobs")
    if installation.has_model():
        import_module("runs.engine.llm.claude")
    # Jobs that a dead cluster had taken. If a live one has them, they come twice, which does no harm.
    OrmQ.objects.filter(key=queue).update(lock=timezone.now())
    context = get_mp_context()
    _Sentinel(context.Event(), context.Event(), uuid.uuid4())
