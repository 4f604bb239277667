"""The two django-q2 jobs. Either can come twice or late, so it only means "look at this run".

A job claims the run and hands it to its process's host, so that the process is free for the next job at once.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from runs import projects
from runs.actions.leases import claim
from runs.models import EventKind, Run
from runs.models.payloads import JudgeData
from runs.state.events import latest
from runs.worker.executor import Executor
from runs.worker.host import RunHost
from runs.worker.judge_trial import JudgeTrial
from runs.worker.mcp_servers import list_new_servers
from runs.worker.planner import Planner
from runs.worker.preflight import preflight
from runs.worker.writer import Turns, Writer, draining


@dataclass(frozen=True)
class WorkerProcess:
    """What a job needs from a worker process that `serve` has started."""

    host: RunHost
    free_place: Callable[[], None]  # each job comes with one of the cluster's places, and must give it back
    admitting: threading.Lock = field(default_factory=threading.Lock)  # the process does not end while this is held


this_process: WorkerProcess | None = None


def plan(run_id: int) -> None:
    list_new_servers()
    _take(run_id, _plan, to_plan=True)


def execute(run_id: int) -> None:
    _take(run_id, _execute, to_plan=False)


def _take(run_id: int, work: Callable[[Writer], Turns], *, to_plan: bool) -> None:
    projects.every_project()  # so that their secrets are masked

    def hand_to(host: RunHost) -> bool:
        lease = None if draining.value else claim(run_id, to_plan=to_plan)
        if lease:
            host.add(lease, work)
        return lease is not None

    if this_process is None:  # under any other runner, the job lasts as long as the work does
        hand_to(host := RunHost())
        host.run_until_empty()
        return
    is_hosted = False
    try:
        with this_process.admitting:
            is_hosted = hand_to(this_process.host)
    finally:
        if not is_hosted:
            this_process.free_place()


def _plan(writer: Writer) -> Turns:
    run = Run.objects.get(pk=writer.lease.run_id)
    asked = latest(run, EventKind.RUN_REPLANNING, EventKind.REVISION_REQUESTED, EventKind.JUDGE_REQUESTED)
    if asked and asked.kind == EventKind.JUDGE_REQUESTED:
        yield from JudgeTrial(writer, run, asked.payload(JudgeData)).run()
    else:
        yield from Planner(writer, run, is_replan=asked is not None and asked.kind == EventKind.RUN_REPLANNING).run()


def _execute(writer: Writer) -> Turns:
    yield from preflight(writer)
    yield from Executor(writer).run()
