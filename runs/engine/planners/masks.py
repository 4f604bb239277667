"""A planner reads the task, outputs and files with their secrets masked, so it can copy a mask into its plan."""

from runs.engine.marks import WITHHELD, holds_mask
from runs.engine.planners.brief import Brief
from runs.engine.plans.references import strings
from runs.engine.plans.schema import Plan
from runs.engine.values import MASK, Json, JsonObject, storable


def with_masks_withheld(plan: Plan, brief: Brief, *, has_read_mask: bool = False) -> JsonObject:
    """The plan's data, with each mask that the planner may have copied marked so that the check blocks it."""
    data = plan.data()
    told: list[Json] = [brief.task, brief.request, brief.said, dict(brief.outputs), dict(brief.errors)]
    told += [dict(brief.earlier), [answer.text for answer in brief.answers]]
    if preview := brief.preview:
        told += [dict(preview.outputs), dict(preview.errors), preview.diff]
    if not has_read_mask and not holds_mask(told):
        return data
    kept = {text for _, text in strings(brief.previous.data())} if brief.previous else set()
    return data | {
        "steps": storable(data["steps"], lambda text: text if text in kept else text.replace(MASK, WITHHELD))
    }
