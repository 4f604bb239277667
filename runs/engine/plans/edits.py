"""Changes to one step of a plan."""

from runs.engine.plans.schema import Plan, Step
from runs.engine.values import JsonObject


def with_step(plan: Plan, step: JsonObject) -> JsonObject:
    """It takes the place of the step with its id, if there is one."""
    return plan.data() | {"steps": [*(each.data() for each in plan.steps if each.id != step["id"]), step]}


def without_step(plan: Plan, removed: Step) -> JsonObject:
    """What waited for the step now waits for what it waited for, so the order of the rest holds."""
    steps = []
    for step in plan.steps:
        inherited = set(removed.depends_on) - {step.id} if removed.id in step.depends_on else set()
        if step is not removed:
            steps.append(step.data() | {"depends_on": sorted({*step.depends_on, *inherited} - {removed.id})})
    return plan.data() | {"steps": steps, "result": None if plan.result == removed.id else plan.result}


def following(description: str, old: JsonObject, new: JsonObject) -> str:
    """A description that went on naming the old file or query would mislead the next reviewer."""
    pairs = [(old.get(name), new.get(name)) for name in ("path", "query")]
    words = {before: after for before, after in pairs if before and isinstance(before, str) and isinstance(after, str)}
    return " ".join(words.get(word) or word for word in description.split(" "))
