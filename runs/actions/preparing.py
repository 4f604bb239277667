"""Changes that rest on slow work, such as hashing files or checking a plan, which no other writer should wait for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from runs import projects
from runs.actions.change import Change, change
from runs.audit.ledger import Person
from runs.models import Run
from runs.state.run_state import get_whole_run

T = TypeVar("T")


@contextmanager
def prepared_change(run_id: int, person: Person, prepare: Callable[[Run], T]) -> Iterator[tuple[Change, T]]:
    """Call `prepare` with the run, and only then lock it.

    If the run, its policy or its workspace has changed in between, the lock is let go and `prepare` is called again.
    So what it has checked of those still holds inside the lock. Files can change at any time, whether the run is locked
    or not, which is why a worker compares them again.
    """
    while True:
        run = get_whole_run(person.user, run_id)
        before = _conditions(run, run.chain.seq)
        prepared = prepare(run)
        with change(run_id, person) as c:
            if _conditions(c.run, c.chain.seq) == before:
                yield c, prepared
                return


def _conditions(run: Run, last_event: int) -> tuple[object, ...]:
    policy_file = projects.policy_file(run.project)
    return last_event, run.status, run.is_workspace_served, policy_file.hash, policy_file.error
