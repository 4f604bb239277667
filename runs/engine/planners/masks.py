"""A planner reads the task and the outputs as they are stored, so it can copy a mask into its plan."""

from runs.engine.marks import WITHHELD, holds_mask
from runs.engine.planners.brief import Brief
from runs.engine.plans.references import strings
from runs.engine.plans.schema import Plan
from runs.engine.values import MASK, JsonObject, storable


def with_masks_withheld(plan: Plan, brief: Brief) -> JsonObject:
    """The plan's data, with each mask that the planner may have copied marked so that the check blocks it."""
    data = plan.data()
    if not holds_mask([brief.task, brief.request, brief.said, dict(brief.outputs), dict(brief.errors)]):
        return data
    kept = {text for _, text in strings(brief.previous.data())} if brief.previous else set()
    return data | {
        "steps": storable(data["steps"], lambda text: text if text in kept else text.replace(MASK, WITHHELD))
    }
