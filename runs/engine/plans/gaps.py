"""What is missing from a run that has succeeded. With nothing missing it is done, and otherwise partly done."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from runs.engine.cuts import Cut
from runs.engine.plans.schema import Plan, Step
from runs.engine.values import counted, shorten

# These are given the outputs of all the steps that they depend on, with no reference.
_TAKE_INPUTS = ("synthesize", "agent", "tree_search")


class Gap(BaseModel, frozen=True):
    """One thing that a run has not done."""

    kind: Literal["left_out", "skipped", "cut", "not_done"]
    step: int | None = Field(description="Null for what the plan leaves out.")
    text: str = Field(description="A sentence that says what is missing.")


@dataclass
class Ending:
    """How one step has ended. For a loop, this covers its items."""

    is_skipped: bool = False
    has_failed: bool = False
    skipped_items: int = 0
    side_effect: bool = False
    cuts: set[Cut] = field(default_factory=set)


def gaps_of(plan: Plan, endings: Mapping[int, Ending], *, was_replanned: bool) -> list[Gap]:
    gaps = [Gap(kind="left_out", step=None, text=sentence) for sentence in plan.left_out]
    ran = [step for step in plan.steps if (end := endings.get(step.id)) and not (end.is_skipped or end.has_failed)]
    reads = [step.id for step in ran if not endings[step.id].side_effect]
    result = max(reads or plan.by_id, default=None) if plan.result is None else plan.result
    # A read is there for its output, unless a replan has left it behind and read the same in another way.
    needed = {result, *(() if was_replanned else reads)}
    for step in plan.steps:
        name = f"Step {step.id} ({shorten(step.description or step.tool)})"
        ending = endings.get(step.id)
        if ending is None or ending.has_failed:  # only an outside agent can finish before its plan has
            text = f"{name} failed." if ending else f"{name} was not reported as done."
            gaps.append(Gap(kind="not_done", step=step.id, text=text))
            continue
        if ending.is_skipped:
            gaps.append(Gap(kind="skipped", step=step.id, text=f"{name} was skipped."))
            continue
        if ending.skipped_items:
            text = f"{name} skipped {counted(ending.skipped_items, 'item')}."
            gaps.append(Gap(kind="skipped", step=step.id, text=text))
        users = list(_users_of(step.id, ran)) if ending.cuts else []
        for cut in sorted(ending.cuts):
            if cut.is_of_output and users:
                text = f"{name} {cut.words}. {_named(users)} worked from that."
                gaps.append(Gap(kind="cut", step=step.id, text=text))
            elif step.id in needed or not cut.is_of_output:
                gaps.append(Gap(kind="cut", step=step.id, text=f"{name} {cut.words}."))
    return gaps


def _users_of(number: int, steps: list[Step]) -> Iterator[int]:
    for step in (step for step in steps if number in step.depends_on):
        if step.tool in _TAKE_INPUTS or number in step.sources:
            yield step.id


def _named(steps: list[int]) -> str:
    return f"Step {steps[0]}" + (f" and {counted(len(steps) - 1, 'other')}" if steps[1:] else "")
