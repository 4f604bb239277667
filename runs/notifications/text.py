"""What a notice says. Its text is read from the run when it is sent."""

from datetime import datetime

from django.conf import settings
from pydantic import BaseModel, Field

from runs.engine.plans.status import StepStatus
from runs.engine.values import shorten
from runs.models import CallState, Run, RunOutcome, RunStatus
from runs.models.notices import Notice, Occasion
from runs.state.outcomes import missing_of
from runs.state.plan_documents import documents_of

_LONGEST_TASK = 200
_LONGEST_GAP, _MOST_GAPS = 300, 5
_ASKS_ABOUT = {Occasion.CONFIRMATION: StepStatus.WAITING, Occasion.UNKNOWN: StepStatus.UNKNOWN}


class Subject(BaseModel, frozen=True):
    """The run, as it stood when this happened."""

    id: int
    url: str = Field(description="Its page.")
    task: str = Field(description=f"On one line, and cut to {_LONGEST_TASK} characters.")
    requester: str
    project: str
    status: RunStatus
    outcome: RunOutcome | None
    missing: list[str] = Field(description=f"What a `partly_done` run has not done: at most {_MOST_GAPS} sentences.")
    version: int | None
    plan_hash: str | None
    steps: list[int] = Field(description="For the `step.*` and `search.*` types: the steps that need a person.")


class Notification(BaseModel, frozen=True):
    """The body of a webhook."""

    type: Occasion
    timestamp: datetime = Field(description="When it happened, not when it was sent.")
    data: Subject

    @classmethod
    def of(cls, notice: Notice) -> "Notification":
        run = notice.run
        version = run.versions.filter(number=notice.version).first() if notice.version else None
        has_outcome = bool(run.outcome) and notice.status == run.status  # an earlier notice can be sent after the end
        subject = Subject(
            id=run.pk,
            url=f"{settings.AGENTUI.public_url}/runs/{run.pk}",
            task=shorten(str(run.task.value or ""), _LONGEST_TASK),
            requester=run.requester.username,
            project=run.project.name,
            status=RunStatus(notice.status),
            outcome=RunOutcome(run.outcome) if has_outcome else None,
            missing=_missing(run) if has_outcome else [],
            version=notice.version,
            plan_hash=version.plan_hash if version else None,
            steps=notice.steps,
        )
        return cls(type=Occasion(notice.occasion), timestamp=notice.at, data=subject)


def _missing(run: Run) -> list[str]:
    texts = [shorten(gap.text, _LONGEST_GAP) for gap in missing_of(run)]
    if len(texts) > _MOST_GAPS:
        texts[_MOST_GAPS - 1 :] = [f"And {len(texts) - _MOST_GAPS + 1:,} more."]
    return texts


def is_answered(notice: Notice) -> bool:
    """Whether the notice asks for something that a person has done meanwhile."""
    run, occasion = notice.run, Occasion(notice.occasion)
    if occasion in _ASKS_ABOUT:
        return not run.steps.filter(number__in=notice.steps, status=_ASKS_ABOUT[occasion]).exists()
    if occasion is Occasion.HELD:
        return not run.steps.filter(number__in=notice.steps, status=StepStatus.RUNNING, is_held=True).exists()
    if occasion is Occasion.DEPARTURE:
        return not run.outside_calls.filter(state=CallState.DEPARTED).exists()
    if occasion is Occasion.PAUSED:
        return not run.is_paused
    if occasion is Occasion.QUESTION:
        return not run.open_question
    if occasion is Occasion.REVIEW and documents_of(run).filter(state=CallState.DEPARTED).exists():
        return False
    return occasion is Occasion.REVIEW and run.status != RunStatus.REVIEW and not run.awaits_start
