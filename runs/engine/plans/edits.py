"""Changes to one step of a plan."""

from runs.engine.plans.schema import Plan, Step
from runs.engine.values import JsonObject


def with_step(plan: Plan, step: JsonObject) -> JsonObject:
    """The plan's data with this step added, or put in place of the step with the same id."""
    return plan.data() | {"steps": [*(each.data() for each in plan.steps if each.id != step["id"]), step]}


def without_step(plan: Plan, removed: Step) -> JsonObject:
    """The plan's data without the step. Steps that waited for it inherit its dependencies, to keep the order."""
    steps = []
    for step in plan.steps:
        inherited = set(removed.depends_on) - {step.id} if removed.id in step.depends_on else set()
        if step is not removed:
            steps.append(step.data() | {"depends_on": sorted({*step.depends_on, *inherited} - {removed.id})})
    return plan.data() | {"steps": steps, "result": None if plan.result == removed.id else plan.result}


def following(description: str, old: JsonObject, new: JsonObject) -> str:
    """The description with the old path or query replaced by the new one, so that it does not mislead."""
    pairs = [(old.get(name), new.get(name)) for name in ("path", "to", "query")]
    words = {before: after for before, after in pairs if before and isinstance(before, str) and isinstance(after, str)}
    return " ".join(words.get(word) or word for word in description.split(" "))
