"""One step as it stands, in a run or in a preview."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.values import Json
from runs.models import ResolvedCall, Step
from runs.models.previews import change_set_in
from runs.models.steps import StepQuerySet
from runs.state.items import items_by_loop


@dataclass(frozen=True)
class StepState:
    status: StepStatus = StepStatus.PENDING
    attempt: int = 0
    resolved: ResolvedCall | None = None
    confirmed_by: str | None = None
    awaited_groups: tuple[str, ...] = ()  # while it waits: those that have yet to confirm it
    output: Json = None
    has_output: bool = False
    error: str | None = None
    started_at: datetime | None = None
    finished_at: datetime | None = None
    changes: ChangeSet | None = None  # what it changed; while a command waits, what it would change
    items: "tuple[StepState, ...] | None" = None  # a loop's, in order, once its list is known
    is_kept: bool = False  # for an item: it took over the result of an earlier loop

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
            awaited_groups=tuple(attempt.awaited_groups) if attempt and step.status == StepStatus.WAITING else (),
            output=output.value if output else None,
            has_output=step.output_id is not None,
            error=step.error.value if step.error else None,
            started_at=attempt.started_at if attempt else None,
            finished_at=step.finished_at,
            changes=change_set_in(shown.changes) if shown and shown.changes else None,
        )

    def with_items(self, rows: Mapping[int, Step]) -> "StepState":
        """The state of a loop, with that of each item. One that has no row has not started."""
        listed = self.resolved.items if self.resolved else None
        if listed is None and not rows:
            return self
        is_over = self.status not in (StepStatus.PENDING, StepStatus.RUNNING, StepStatus.WAITING, StepStatus.UNKNOWN)
        unstarted = StepStatus.CANCELLED if is_over else StepStatus.PENDING
        items = {number: StepState(unstarted, resolved=call) for number, call in enumerate(listed or (), 1)}
        for number, row in rows.items():
            state = StepState.of(row, with_outputs=True)
            if self.status is StepStatus.WAITING and state.status is StepStatus.PENDING and number in items:
                state = replace(state, resolved=items[number].resolved)  # what is asked about, not what was tried
            items[number] = replace(state, is_kept=row.attempt is not None and row.attempt.step.number != row.number)
        numbers = range(1, max(items, default=0) + 1)
        loop = replace(self, items=tuple(items.get(number, StepState(unstarted)) for number in numbers))
        # Outside a preview, each item applies its own changes.
        applied = [item.changes for item in loop.items or () if item.changes and self.status is StepStatus.SUCCEEDED]
        return replace(loop, changes=ChangeSet.combined(applied)) if applied and not self.changes else loop

    @property
    def seconds(self) -> float | None:
        return (self.finished_at - self.started_at).total_seconds() if self.started_at and self.finished_at else None


def states_of(rows: Collection[Step], items: StepQuerySet, *, with_outputs: bool) -> dict[int, StepState]:
    """The state of each of these steps, by its number. `items` are those of the same run or preview."""
    has_items = with_outputs and any(row.attempt and row.attempt.resolved.items for row in rows)
    of_loops = items_by_loop(rows, items.with_results().select_related("attempt__step") if has_items else ())
    return {row.number: StepState.of(row, with_outputs=with_outputs).with_items(of_loops[row.number]) for row in rows}
