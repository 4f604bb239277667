"""Reading a model's answer that is no plan: a question, or the reason why it declines the task."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from runs.engine.planners.brief import MAX_QUESTIONS, Brief, Declined, Question, Unclear
from runs.engine.plans.schema import Plan
from runs.engine.plans.unreadable import Unreadable
from runs.engine.values import place

_Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2_000)]
_Choice = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)]


class _Instead(BaseModel):
    """The fields that an answer has in place of steps. A model that must write every field leaves them empty."""

    question: _Text = ""
    choices: list[_Choice] = Field([], max_length=8)
    declined: _Text = ""


def only_plan(answer: Plan, brief: Brief) -> Plan:
    """The plan in a model's answer. Raises Unclear or Declined if it has none, and Unreadable if it needs a repair."""
    try:
        instead = _Instead.model_validate(answer.data())
    except ValidationError as error:
        first = error.errors()[0]
        raise Unreadable(f"`{place(first['loc'])}`: {first['msg']}.") from None
    if sum(map(bool, (answer.steps, instead.question, instead.declined))) > 1:
        raise Unreadable("It has more than one of `steps`, `question` and `declined`. Fill in only one of them.")
    if instead.declined:
        raise Declined(instead.declined)
    if instead.question:
        _require_new_question(instead.question, brief)
        # Each choice is one line, so that a form sends it back exactly as it is.
        choices = dict.fromkeys(" ".join(choice.split()) for choice in instead.choices if choice)
        raise Unclear(Question(instead.question, tuple(choices)))
    return Plan.model_validate({key: value for key, value in answer.data().items() if key not in _Instead.model_fields})


def _require_new_question(text: str, brief: Brief) -> None:
    if not brief.may_ask:
        raise Unreadable(
            f"It asks a question after the {MAX_QUESTIONS} that are allowed. Plan the task, or decline it."
        )
    if any(text == each.question for each in brief.answers):
        raise Unreadable("It asks a question that has been answered. Use that answer.")
