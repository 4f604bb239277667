"""A first plan that does not come: the planner asks a question and a person answers it, or the planner declines.

A step that waits for a person is another matter: see `decisions.py`.
"""

from runs import projects
from runs.access import Right, may_start_preview, require, sight_of
from runs.actions.change import Change, change
from runs.actions.guards import require_workspace, typed_text
from runs.actions.versions import wait_for_start
from runs.audit.ledger import Person
from runs.engine.planners.brief import Question
from runs.errors import Conflict
from runs.models import EventKind, RunOutcome, RunStatus
from runs.models.runs import OpenQuestion
from runs.state.events import events_of
from runs.state.limits import require_daily_budget
from runs.state.planner_questions import questions_of, undisclosed
from runs.state.searches import NESTED


def ask(c: Change, question: Question) -> None:
    number, has_looked = events_of(c.run, EventKind.PLANNER_ASKED).count() + 1, _has_looked(c)
    c.move(RunStatus.WAITING)
    c.set_expiry()
    c.run.open_question = OpenQuestion.MAY_QUOTE if has_looked else OpenQuestion.PLAIN
    data = {"number": number, "has_looked": has_looked}
    c.record(EventKind.PLANNER_ASKED, data, question=question.text, choices=list(question.choices) or None)


def decline(c: Change, reason: str) -> None:
    c.end(RunStatus.FAILED, reason, RunOutcome.DECLINED)
    c.record(EventKind.PLANNER_DECLINED, {"has_looked": _has_looked(c)}, error=c.run.error)


def _has_looked(c: Change) -> bool:
    """Whether the planner has read or searched files. With no plan yet, all calls of tools are its own."""
    return c.run.may_look and events_of(c.run, *NESTED).exists()


def answer(person: Person, run_id: int, number: int, text: str) -> None:
    """Answer the planner's question with this number, and have it plan again."""
    with change(run_id, person) as c:
        run = c.run
        require(person.user, Right.EDIT, run)
        questions = questions_of(run)
        if 0 < number <= len(questions) and (name := questions[number - 1].answered_by):
            raise Conflict("already_answered", f"{name} has already answered question {number} of run {run_id}.")
        if not run.open_question or number != len(questions):
            raise Conflict("wrong_state", f"Run {run_id} is not waiting for an answer to question {number}.")
        if run.expires_at and run.expires_at <= c.now:
            raise Conflict("wrong_state", f"The question of run {run_id} has expired, so it cannot be answered.")
        text = typed_text(text, "answer", required=True)
        require_workspace(run, "planned")
        require_daily_budget()
        question = questions[-1]
        is_choice = text in question.choices and sight_of(person.user, run).sees_content(question.seq, "choices")
        c.record(EventKind.PLANNER_ANSWERED, {"number": number}, answer=text)
        # An answer in a person's own words steers the look as the task does, so it needs the same start.
        policy = projects.policy_file(run.project).policy
        if run.may_look and policy.preview != "off" and not (is_choice or may_start_preview(person.user, run, policy)):
            wait_for_start(c)
        else:
            c.move(RunStatus.PLANNING)
            c.wake()


def disclose(person: Person, run_id: int, seq: int) -> None:
    """Show the requester the question or the reason of this event, which the planner wrote after it had read files."""
    with change(run_id, person) as c:
        require(person.user, Right.DECIDE, c.run)
        if seq != undisclosed(c.run):
            raise Conflict("wrong_state", f"Event {seq} of run {run_id} is no open question or reason that is hidden.")
        c.record(EventKind.PLANNER_DISCLOSED, {"event": seq})
        if c.run.open_question:
            c.run.open_question = OpenQuestion.PLAIN
            c.set_expiry()  # the requester's time to answer begins now
