"""The two django-q2 jobs. Either can come twice or late, so it only means "look at this run".

A job claims the run and hands it to its process's host, so that the process is free for the next job at once.
"""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from multiprocessing.synchronize import Semaphore

from runs import projects
from runs.actions.leases import claim, release
from runs.actions.planning import fail_run
from runs.actions.steps import conclude
from runs.actions.versions import approved_data
from runs.audit.verify import is_sealed
from runs.engine.schedule import Outlook
from runs.models import EventKind, Queue, Run, RunStatus
from runs.models.payloads import JudgeData, ReplanningData
from runs.state.events import PLANNING_REQUESTS, events_of, latest
from runs.worker.alternatives import AlternativesPlanner
from runs.worker.applying import apply_preview, complete_changes
from runs.worker.executor import Executor
from runs.worker.host import RunHost
from runs.worker.judge_trial import JudgeTrial
from runs.worker.mcp_servers import list_briefly, unlisted_servers
from runs.worker.planner import Planner
from runs.worker.preflight import preflight
from runs.worker.previewer import Previewer
from runs.worker.writer import Turns, Writer, draining


@dataclass(frozen=True)
class WorkerProcess:
    """What a job needs from a worker process that `serve` has started."""

    host: RunHost
    places: Mapping[Queue, Semaphore]  # each job comes with one of its queue's places, and must give it back
    admitting: threading.Lock = field(default_factory=threading.Lock)  # the process does not end while this is held


this_process: WorkerProcess | None = None


def plan(run_id: int) -> None:
    _take(run_id, _plan, Queue.PLANNING)


def execute(run_id: int) -> None:
    _take(run_id, _execute, Queue.EXECUTION)


def _take(run_id: int, work: Callable[[Writer], Turns], queue: Queue) -> None:
    assert this_process is not None, "Jobs are run by the workers that `agentui serve` starts."
    lease, free_place = None, this_process.places[queue].release
    try:
        with this_process.admitting:
            projects.every_project()  # so that their secrets are masked
            if lease := None if draining.value else claim(run_id, to_plan=queue is Queue.PLANNING):
                this_process.host.add(lease, work, free_place)
    finally:
        if not lease:
            free_place()


def _plan(writer: Writer) -> Turns:
    run = Run.objects.get(pk=writer.lease.run_id)
    if servers := unlisted_servers(run.project):
        listing = writer.launch(list_briefly(servers))
        yield from writer.work(lambda: writer.is_working(listing, Run.objects.filter(status=RunStatus.PLANNING)))
        writer.behind = True  # so that the planner, too, looks whether the run is still wanted
    asked = latest(run, *PLANNING_REQUESTS)
    if asked and asked.kind == EventKind.JUDGE_REQUESTED:
        yield from JudgeTrial(writer, run, asked.payload(JudgeData)).run()
    elif run.wanted_plans > 1 and run.version_id is None:
        yield from AlternativesPlanner(writer, run).run()
    else:
        trigger = asked.payload(ReplanningData).trigger if asked and asked.kind == EventKind.RUN_REPLANNING else None
        yield from Planner(writer, run, trigger).run()


def _execute(writer: Writer) -> Turns:
    runs = Run.objects.with_details().filter(pk=writer.lease.run_id)
    run = runs.get()
    if run.applying_to:
        yield from complete_changes(writer, run)
        run = runs.get()
    if run.preview and run.is_previewing:
        yield from Previewer(writer, run, run.preview).run()
        return
    if _is_approved(run):
        yield from preflight(writer, run)
        if run.preview and run.has_unapplied_preview() and not run.is_paused:
            yield from apply_preview(writer, run, run.preview)
        if not run.has_unapplied_preview():
            yield from Executor(writer, run).run()
            return
    with writer.change() as c:
        release(c, due_at=c.now)
        # It may only have been paused, edited or sent back to review since we claimed it.
        if c.run.status == RunStatus.RUNNING and not _is_approved(c.run):
            fail_run(c, "The stored plan is not the one that was approved, so nothing more was run.")
        elif c.run.status == RunStatus.RUNNING and c.run.is_paused:
            conclude(c, Outlook.HELD, None)
        elif c.run.needs_worker and not writer.is_stopping:
            c.wake()


def _is_approved(run: Run) -> bool:
    """Whether the stored plan, and the preview if there is one, are the approved ones.

    The hashes come from a signed event, because whoever can change the plan in the database can change its row too.
    """
    started = events_of(run, EventKind.RUN_STARTED).last()
    if run.version is None or started is None or not is_sealed(started):
        return False
    try:
        stored = approved_data(run.version, run.preview.hash if run.preview else "") | {"plan_hash": run.plan.hash}
    except ValueError:
        return False  # what is stored is no plan at all
    return bool(started.fields["data"] == stored)
