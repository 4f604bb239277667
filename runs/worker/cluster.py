"""The django-q2 cluster: a sentinel, two processes that move its jobs, and one worker.

Only the worker holds runs. A process that is killed can take a lock of django-q2's queues with it, so the supervisor
starts a new cluster whenever any member dies. If the old worker is still alive, it first finishes the runs it holds.
"""

import gc
import logging
import multiprocessing
import os
import resource
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from multiprocessing.synchronize import Semaphore

from django.conf import settings
from django.db import connection
from django.utils import timezone
from django_q.cluster import Sentinel
from django_q.models import OrmQ
from django_q.signals import post_spawn

from runs import installation, projects
from runs.actions.announcing import layer
from runs.engine.proxies import copy_proxies_to_environment
from runs.models import Duty, Queue
from runs.worker import jobs
from runs.worker.broker import FairBroker
from runs.worker.heartbeat import start_beating
from runs.worker.host import RunHost
from runs.worker.writer import draining

logger = logging.getLogger("agentui")
_OPEN_FILES = 10_240  # the most that macOS accepts


class _Sentinel(Sentinel):  # type: ignore[misc]
    def reincarnate(self, process: object) -> None:
        """End the cluster when a member dies, so that the supervisor replaces all of it and not just that member."""
        _flush_log()
        os._exit(1)


def _flush_log() -> None:
    with suppress(OSError):  # the log's disk may be full
        sys.stderr.flush()


def _drain(number: int, frame: object) -> None:
    draining.value = True


def _become_host(places: Mapping[Queue, Semaphore]) -> None:
    """Make this worker process the host of the cluster's runs. It is called before the first job."""
    process = jobs.this_process = jobs.WorkerProcess(RunHost(), places)
    is_replaced = threading.Event()
    # The supervisor sends this signal to what is left of a broken cluster. It ends every member but the worker.
    signal.signal(signal.SIGUSR1, lambda number, frame: is_replaced.set())

    def end_cluster_when_done() -> None:
        while True:
            time.sleep(0.05)
            if draining.value or is_replaced.is_set():
                with process.admitting:
                    if not len(process.host):
                        _flush_log()
                        os.killpg(0, signal.SIGKILL)

    process.host.start()
    threading.Thread(target=end_cluster_when_done, name="ending", daemon=True).start()


def _load_before_fork() -> None:
    copy_proxies_to_environment()
    # The SDKs take seconds to import, which the first run should not wait for.
    if installation.has_model():
        import_module("runs.engine.llm.claude")
    has_servers = any(project.mcp for project in projects.every_project())
    connection.close()  # a connection must not be shared with the processes that are forked
    if has_servers:
        import_module("runs.engine.mcp.connection")
    if settings.AGENTUI.redis_url:
        layer()
    gc.freeze()  # or each member's collector would copy the memory that they share


def _allow_many_connections() -> None:
    """Raise the limit on open files. Each call under way needs one, and the default can be as low as 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def run_cluster(on_ready: Callable[[], None]) -> None:
    _allow_many_connections()
    _load_before_fork()
    # Jobs that a dead cluster had taken. If a live one has them, they come twice, which does no harm.
    OrmQ.objects.update(lock=timezone.now())
    # Under another default, django-q2's locks would have names, and outlive a killed cluster.
    multiprocessing.set_start_method("fork", force=True)
    places = {queue: multiprocessing.Semaphore(settings.AGENTUI_RUNS_AT_ONCE[queue]) for queue in Queue}
    post_spawn.connect(lambda **details: _become_host(places), weak=False)
    broker = FairBroker(places)
    sentinel = _Sentinel(multiprocessing.Event(), multiprocessing.Event(), uuid.uuid4(), broker, start=False)
    # Before the fork: a service manager sends SIGTERM to every process, and none of them may die of it.
    signal.signal(signal.SIGTERM, _drain)
    try:
        sentinel.spawn_cluster()
        start_beating(Duty.PLANNING, Duty.EXECUTION)  # a thread, so not before the forks
        on_ready()
        sentinel.guard()
    except Exception:
        # An ordinary exit would wait for ever for the members.
        logger.exception("The cluster broke.")
        sentinel.reincarnate(None)
