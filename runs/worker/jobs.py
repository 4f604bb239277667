"""The two django-q2 jobs. Either can come twice or late, so it only means "look at this run"."""

from contextlib import suppress

from runs.actions.leases import LeaseLost, claim
from runs.worker.executor import Executor
from runs.worker.planner import Planner
from runs.worker.writer import Writer, draining


def plan(run_id: int) -> None:
    if not draining.value and (lease := claim(run_id, to_plan=True)):
        with suppress(LeaseLost):
            Planner(Writer(lease)).run()


def execute(run_id: int) -> None:
    if not draining.value and (lease := claim(run_id, to_plan=False)):
        with suppress(LeaseLost):
            Executor(Writer(lease)).run()
