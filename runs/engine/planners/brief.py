from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from runs.engine.planners.modes import Mode
from runs.engine.plans.history import History
from runs.engine.plans.schema import Plan
from runs.engine.values import Json

MAX_QUESTIONS = 3  # for one run


@dataclass(frozen=True)
class PreviewResult:
    """What happened when the previous plan was tried on a draft."""

    outputs: Mapping[int, Json]  # a failed step can have one too, as a command does
    errors: Mapping[int, str]
    not_run: Mapping[int, str]  # why, for each step
    diff: str  # all that the draft had changed


@dataclass(frozen=True)
class Question:
    """What the planner asks about a task that it cannot plan without a guess."""

    text: str
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Answer:
    question: str
    text: str


@dataclass(frozen=True)
class Brief:
    """What a planner is asked to do."""

    task: str
    previous: Plan | None = None
    request: str = ""  # what a person wants changed in the previous plan
    said: tuple[str, ...] = ()  # people's edits, skips and comments, as sentences
    history: History | None = None  # given once the run has started: then only the remaining work is planned
    outputs: Mapping[int, Json] = field(default_factory=dict)
    errors: Mapping[int, str] = field(default_factory=dict)
    mode: Mode = Mode.PLAN
    today: date | None = None
    may_look: bool = False  # the planner may read files, and its plan will be previewed
    preview: PreviewResult | None = None
    is_mend: bool = False  # nobody has asked for a change: the planner's own plan has failed in its preview
    answers: tuple[Answer, ...] = ()  # to the planner's questions
    earlier: Mapping[str, str] = field(default_factory=dict)  # for a follow-up: about the run that it follows

    @property
    def may_ask(self) -> bool:
        return len(self.answers) < MAX_QUESTIONS


class PlanningFailed(Exception):
    """There is no plan. If a model call was the reason, its error is this exception's `__cause__`."""


class Declined(PlanningFailed):
    """The planner cannot do the task. The message is its reason."""


class Unclear(PlanningFailed):
    """The planner needs an answer before it can write a plan."""

    def __init__(self, question: Question) -> None:
        choices = f" Its choices: {'; '.join(question.choices)}." if question.choices else ""
        super().__init__(f"The planner asks: {question.text}{choices} To answer, ask for a revision.")
        self.question = question
