"""Taking back a run's changes to files. That is a run like any other, so nothing changes before it is approved."""

from collections.abc import Iterable

from runs.access import Right, require
from runs.actions.guards import editable
from runs.actions.review import edit_plan
from runs.actions.submitting import submit
from runs.audit.ledger import Person
from runs.engine.plans.references import escape
from runs.engine.tools.revert import Revert
from runs.engine.values import JsonObject
from runs.errors import Conflict
from runs.models import Run
from runs.state.reverts import left_out_of, why_not_revert
from runs.state.run_state import get_run, title_of
from runs.state.stored_files import applied_changes


def revert(person: Person, run_id: int) -> Run:
    """Submit the run that reverts this one."""
    run = get_run(person.user, run_id)
    require(person.user, Right.SUBMIT, run)
    if refusal := why_not_revert(run, applied_changes(run)):
        raise refusal
    return submit(person, f"Revert run {run.pk}: {title_of(run)}", _plan(run.pk, ()), preview=True, reverts=run)


def leave_out(person: Person, run_id: int, number: int, paths: Iterable[str]) -> int:
    """Save a version of a revert that leaves these files as they are too, and return its number."""
    run = get_run(person.user, run_id)
    require(person.user, Right.EDIT, run)
    if run.reverts_id is None:
        raise Conflict("wrong_state", f"Run {run_id} is not a revert, so no file can be left out of it.")
    plan = editable(run, number, "saved").plan
    return edit_plan(person, run_id, number, _plan(run.reverts_id, {*left_out_of(plan), *paths}))


def _plan(run_id: int, left_out: Iterable[str]) -> JsonObject:
    paths = [escape(path) for path in sorted(left_out)]
    step = {"id": 1, "description": f"Put back the files that run {run_id} changed", "tool": Revert.name}
    return {"steps": [step | {"args": {"leave_out": paths} if paths else {}}]}
