"""The two django-q2 jobs. Either can come twice or late, so it only means "look at this run"."""

from contextlib import suppress

from runs.actions.leases import LeaseLost, claim
from runs.models import Kind, Run
from runs.queries.events import latest
from runs.worker.executor import Executor
from runs.worker.judge_trial import JudgeTrial
from runs.worker.listing import list_new_servers
from runs.worker.planner import Planner
from runs.worker.preflight import preflight
from runs.worker.writer import Writer, draining


def plan(run_id: int) -> None:
    list_new_servers()
    if not draining.value and (lease := claim(run_id, to_plan=True)):
        with suppress(LeaseLost):
            writer, run = Writer(lease), Run.objects.get(pk=run_id)
            asked = latest(run, Kind.RUN_REPLANNING, Kind.REVISION_REQUESTED, Kind.JUDGE_REQUESTED)
            if asked and asked.kind == Kind.JUDGE_REQUESTED:
                JudgeTrial(writer, run, asked.data).run()
            else:
                Planner(writer, run, is_replan=asked is not None and asked.kind == Kind.RUN_REPLANNING).run()


def execute(run_id: int) -> None:
    if not draining.value and (lease := claim(run_id, to_plan=False)):
        with suppress(LeaseLost):
            preflight(lease)
            Executor(Writer(lease)).run()
