from runs.access import Right, require
from runs.actions.change import change
from runs.actions.guards import typed_text, wrong_state
from runs.audit.ledger import Person
from runs.errors import NotFound
from runs.models import EventKind
from runs.state.comments import DiffLine


def comment_on(person: Person, run_id: int, number: int, text: str, line: DiffLine | None = None) -> int:
    """Add a comment to a step, and return its event's number. It makes no version, so approvals still count."""
    with change(run_id, person) as c:
        require(person.user, Right.EDIT, c.run)
        if c.run.has_ended:
            raise wrong_state(c.run, "commented on")
        if number not in c.run.plan.by_id:
            raise NotFound("not_found", f"The plan of run {run_id} has no step {number}.")
        restricted = {"diff_line": line.model_dump()} if line else None
        comment = typed_text(text, "comment", required=True)
        c.record(EventKind.STEP_COMMENTED, {"step": number}, restricted, comment=comment)
        return c.chain.seq
