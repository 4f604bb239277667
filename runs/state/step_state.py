"""One step as it stands, in a run or in a preview."""

from dataclasses import dataclass
from datetime import datetime

from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.values import Json
from runs.models import ResolvedCall, Step
from runs.models.previews import change_set_in


@dataclass(frozen=True)
class StepState:
    status: StepStatus = StepStatus.PENDING
    attempt: int = 0
    resolved: ResolvedCall | None = None
    confirmed_by: str | None = None
    output: Json = None
    has_output: bool = False
    error: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    changes: ChangeSet | None = None  # what it changed; while a command waits, what it would change

    @classmethod
    def of(cls, step: Step, *, with_outputs: bool) -> "StepState":
        attempt = step.attempt
        confirmer = attempt.confirmed_by if attempt and not attempt.is_withdrawn else None
        shown = attempt if with_outputs and attempt and not attempt.is_withdrawn else None
        output = None
        if with_outputs:
            output = shown.held_output if shown and step.status == StepStatus.WAITING else step.output
        return cls(
            status=StepStatus(step.status),
            attempt=attempt.number if attempt else 0,
            resolved=shown.resolved if shown else None,
            confirmed_by=confirmer.username if confirmer else None,
            output=output.value if output else None,
            has_output=step.output_id is not None,
            error=step.error.value if step.error else None,
            started_at=attempt.started_at if attempt else None,
            finished_at=step.finished_at,
            changes=change_set_in(shown.changes) if shown and shown.changes else None,
        )

    @property
    def seconds(self) -> float | None:
        return (self.finished_at - self.started_at).total_seconds() if self.started_at and self.finished_at else None
