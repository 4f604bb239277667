"""What a run has already done. Every later version of its plan must agree with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count

from runs.engine.plans.references import repoint
from runs.engine.plans.schema import Plan, Step
from runs.engine.values import JsonObject


class EffectOutcome(Enum):
    DONE = auto()
    SKIPPED = auto()
    IN_DOUBT = auto()  # an error can come after the work, or after half of it


@dataclass(frozen=True)
class PastEffect:
    """A side effect that was done, was skipped, or may have happened."""

    step: int
    tool: str
    args: JsonObject
    outcome: EffectOutcome
    is_item: bool = False
    is_kept: bool = False  # it is a finished item, which a loop with the same call takes over and does not repeat


@dataclass(frozen=True)
class History:
    finished: Mapping[int, Step] = field(default_factory=dict)  # succeeded or skipped: these stay, locked
    skipped: frozenset[int] = frozenset()
    silent: frozenset[int] = frozenset()  # marked as done by a person, so with no output
    failed: Mapping[int, Step] = field(default_factory=dict)  # still in the plan: these may only be removed
    retired: frozenset[int] = frozenset()  # ids of steps that started and have left the plan
    started: Mapping[int, str] = field(default_factory=dict)  # the tool of each step that has ever started
    effects: tuple[PastEffect, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)  # as the finished steps saw or left them
    next_id: int = 1

    @property
    def settled(self) -> dict[int, Step]:
        return {**self.finished, **self.failed}

    def contradiction(self, plan: Plan) -> str | None:
        """Why this plan conflicts with what the run has already done, or None if it does not."""
        settled = self.settled
        for step in plan.steps:
            if step.id in self.retired:
                return f"The id {step.id} belongs to a step that has already run. Use {self.next_id} or higher."
            if step.id in settled and Plan(steps=(step,)).hash != Plan(steps=(settled[step.id],)).hash:
                return f"Step {step.id} has already run or been skipped, so it cannot be changed."
            if (tool := self.started.get(step.id, step.tool)) != step.tool:
                return f"Step {step.id} has started as `{tool}`. For another tool, use the id {self.next_id} or higher."
        if gone := sorted(self.finished.keys() - plan.by_id.keys()):
            return f"Step {gone[0]} has finished, so it stays in the plan."
        return None


def join_remaining(previous: Plan, history: History, remaining: Plan) -> tuple[Plan, dict[int, int]]:
    """A plan of the finished steps and a planner's new ones, and the ids that the new ones were given.

    Models often number from 1 again. So an id that `remaining` defines means its own step, and any other id means a
    finished step.
    """
    pending = {step.id: step.tool for step in previous.steps if step.id not in history.settled}
    # An id that `remaining` uses but never defines must not be given to a new step.
    dangling = set(mentioned_ids(remaining)) - remaining.by_id.keys()
    free = (number for number in count(history.next_id) if number not in dangling)
    ids = {n: n if pending.get(n) == step.tool else next(free) for n, step in remaining.by_id.items()}
    steps = [*(step.data() for step in history.finished.values()), *(renumbered(s, ids) for s in remaining.steps)]
    result = None if remaining.result is None else ids.get(remaining.result, remaining.result)
    return remaining.model_copy(update={"steps": steps, "result": result}), ids


def renumbered(step: Step, ids: Mapping[int, int]) -> JsonObject:
    needs = [ids.get(need, need) for need in step.depends_on]
    pointed = {name: repoint(value, ids) for name, value in step.data().items() if name in ("args", "for_each")}
    return step.data() | {"id": ids.get(step.id, step.id), "depends_on": needs} | pointed


def mentioned_ids(plan: Plan) -> Iterator[int]:
    if plan.result is not None:
        yield plan.result
    for step in plan.steps:
        yield from step.depends_on
        yield from step.sources
