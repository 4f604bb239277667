"""What the planner has asked about a task, and what people have answered. It is read from the run's events."""

from dataclasses import dataclass

from runs.access import sight_of
from runs.models import EventKind, Run, RunOutcome
from runs.state.events import entries, events_of, if_kept


@dataclass(frozen=True)
class PlannerQuestion:
    number: int
    seq: int
    text: str | None  # None while it is hidden from the reader
    choices: tuple[str, ...]
    answered_by: str | None
    answer: str | None  # None if there is none, or it is hidden from the reader


def questions_of(run: Run) -> list[PlannerQuestion]:
    events = entries(events_of(run, EventKind.PLANNER_ASKED, EventKind.PLANNER_ANSWERED))
    answers = {each.data["number"]: each for each in events if each.kind == EventKind.PLANNER_ANSWERED}
    questions = []
    for asked in (each for each in events if each.kind == EventKind.PLANNER_ASKED):
        number, answered = asked.data["number"], answers.get(asked.data["number"])
        choices = if_kept(tuple[str, ...], asked.data.get("choices")) or ()
        by, answer = (answered.actor, answered.data["answer"]) if answered else (None, None)
        questions.append(PlannerQuestion(number, asked.seq, asked.data["question"], choices, by, answer))
    return questions


def undisclosed(run: Run) -> int | None:
    """The event of the open question, or of the reason for declining, if the run's requester may not read it."""
    if not (run.open_question or run.outcome == RunOutcome.DECLINED):
        return None
    said = events_of(run, EventKind.PLANNER_ASKED, EventKind.PLANNER_DECLINED).last()
    name = "question" if run.open_question else "error"
    return said.seq if said and not sight_of(run.requester, run).sees_content(said.seq, name) else None
