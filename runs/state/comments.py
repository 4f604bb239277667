"""What people have said about single steps."""

from dataclasses import dataclass
from datetime import datetime

from runs.models import EventKind, Run
from runs.models.payloads import StepData
from runs.state.events import entries, events_of


@dataclass(frozen=True)
class StepComment:
    by: str
    at: datetime
    text: str


def comments_of(run: Run) -> dict[int, list[StepComment]]:
    by_step: dict[int, list[StepComment]] = {}
    for entry in entries(events_of(run, EventKind.STEP_COMMENTED)):
        comment = StepComment(entry.actor, entry.at, entry.data["comment"])
        by_step.setdefault(entry.payload(StepData).step, []).append(comment)
    return by_step
