from runs.access import require_may_comment
from runs.actions.change import change
from runs.actions.guards import typed_text, wrong_state
from runs.actions.outside.requests import external_run
from runs.audit.ledger import Person
from runs.engine.plans.documents import Block, block_with, blocks_of
from runs.errors import Conflict, NotFound, Refusal
from runs.models import EventKind
from runs.state.comments import DiffLine
from runs.state.outside_calls import args_at, call_with_key
from runs.state.plan_documents import text_of

_LONGEST_PASSAGE = 2_000


def comment_on(person: Person, run_id: int, number: int, text: str, line: DiffLine | None = None) -> int:
    """Add a comment to a step, and return its event's number. It makes no version, so approvals still count."""
    with change(run_id, person) as c:
        require_may_comment(person.user, c.run)
        if c.run.has_ended:
            raise wrong_state(c.run, "commented on")
        if number not in c.run.plan.by_id:
            raise NotFound("not_found", f"The plan of run {run_id} has no step {number}.")
        restricted = {"diff_line": line.model_dump()} if line else None
        comment = typed_text(text, "comment", required=True)
        c.record(EventKind.STEP_COMMENTED, {"step": number}, restricted, comment=comment)
        return c.chain.seq


def comment_on_document(
    person: Person,
    run_id: int,
    key: str,
    text: str,
    passage: str = "",
    block: int | None = None,
    seen: int | None = None,
) -> int:
    """Comment on a plan document: on a passage, on a block, or with neither on all of it. Returns the event's number.

    `seen` is the revision that the person read, in which the passage and the block are looked for.
    """
    run = external_run(person, run_id)
    require_may_comment(person.user, run)
    call, comment = call_with_key(run, key), typed_text(text, "comment", required=True)
    if not call.plan_argument:
        raise Conflict("not_a_plan", f"Call {call.number} is no plan document. Only those take comments.")
    revision, passage = min(seen or call.revision, call.revision), typed_text(passage, "passage")
    found = _block_meant(text_of(call, args_at(run, call, revision)), passage, block)
    quoted = passage or (found.words if found else "")
    quoted = quoted if len(quoted) <= _LONGEST_PASSAGE else f"{quoted[:_LONGEST_PASSAGE]}…"
    with change(run_id, person) as c:
        if c.run.has_ended:
            raise wrong_state(c.run, "commented on")
        if not call_with_key(c.run, key).is_pending:
            raise Conflict("wrong_state", "This plan has been decided on, so the comment was not added.")
        data = call.named | {"revision": revision, "block": found.number if found else None}
        c.record(EventKind.DOCUMENT_COMMENTED, data, comment=comment, passage=quoted or None)
        return c.chain.seq


def _block_meant(text: str, passage: str, number: int | None) -> Block | None:
    if number is not None:
        found = next((block for block in blocks_of(text) if block.number == number), None)
    else:
        found = block_with(text, passage) if passage else None
    if found is None and (passage or number is not None):
        raise Refusal("no_such_passage", "The plan has no such passage. Quote it exactly, or leave the passage out.")
    return found
