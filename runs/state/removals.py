"""The removal of a step that can still be undone."""

from dataclasses import dataclass

from runs.engine.plans.edits import without_step
from runs.engine.plans.schema import Plan, Step
from runs.models import Origin, Run
from runs.state.events import last_started_version


@dataclass(frozen=True)
class RemovedStep:
    step: Step
    by: str
    before: Plan  # the plan that still had it


def last_removal(run: Run) -> RemovedStep | None:
    """The removal that made the plan what it is now. Once it is undone, the one before it is the last."""
    if run.version is None or run.version.number == 1:
        return None
    alike = run.versions.filter(plan_hash=run.version.plan_hash, origin=Origin.HUMAN)
    for version in alike.filter(number__gt=max(last_started_version(run), 1)).order_by("-number"):
        if not run.sight.sees_diff(version.number):
            continue
        before = run.versions.select_related("source").get(number=version.number - 1).plan
        match [step for step in before.steps if step.id not in run.plan.by_id]:
            case [step] if Plan.model_validate(without_step(before, step)).hash == version.plan_hash:
                return RemovedStep(step, version.by, before)
    return None
