"""How an outside agent's call stands to the approved plan: which step it is, or else which it most resembles."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import rfc8785

from runs.engine.checks.calls import late_arguments
from runs.engine.checks.findings import Finding
from runs.engine.checks.outside import CheckedCall, is_same_value
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.diff import PlanDiff, diff_plans
from runs.engine.plans.references import BadReference, unescaped
from runs.engine.plans.schema import Plan, Step
from runs.engine.plans.status import StepStatus
from runs.engine.schedule import Scheduler
from runs.engine.values import Json, JsonObject, shorten

_USED = {
    StepStatus.RUNNING: "is already under way",
    StepStatus.WAITING: "already waits for a confirmation",
    StepStatus.SUCCEEDED: "has already been done",
    StepStatus.FAILED: "has been tried, and failed",
    StepStatus.UNKNOWN: "has been tried, and its outcome is unknown",
    StepStatus.SKIPPED: "was skipped",
    StepStatus.CANCELLED: "was cancelled",
}


@dataclass(frozen=True)
class Departure:
    step: int | None  # the one that the call most resembles
    reason: str
    diff: PlanDiff  # from that step to the call. Without such a step, the call is added as step 0

    @classmethod
    def of_new_document(cls, tool: str, approved: JsonObject, args: JsonObject) -> "Departure":
        return cls(None, "The agent has a new plan, after one was approved.", diff_arguments(tool, approved, args))


@dataclass(frozen=True)
class Comparison:
    """A call beside the plan as far as that has come. A run with no plan has an empty one."""

    checked: CheckedCall
    plan: Plan
    statuses: Mapping[int, StepStatus]
    outputs: Mapping[int, Json]

    @cached_property
    def _equal(self) -> list[int]:
        same_tool = (step for step in self.plan.steps if step.tool == self.checked.tool)
        return [step.id for step in same_tool if is_same_value(self._real_args(step), self.checked.args)]

    def equal_step(self, statuses: Collection[StepStatus]) -> int | None:
        """The first step that is exactly this call, and has one of these statuses."""
        return next((number for number in self._equal if self.statuses[number] in statuses), None)

    @property
    def ready_step(self) -> int | None:
        """The first step that is exactly this call, has not run, and whose dependencies are done."""
        ready = Scheduler(self.plan, self.statuses).ready if self._equal else ()
        return next((number for number in self._equal if number in ready), None)

    def late_findings(self, number: int) -> list[Finding]:
        """Why a person must confirm the values that earlier steps have given this one."""
        return list(late_arguments(PlannedCall.pattern(self.plan.by_id[number], self.checked.scope)))

    def departure(self) -> Departure:
        tool, args = self.checked.tool, self.checked.args
        planned = {step.id: self._shown_args(step) for step in self.plan.steps}
        near = [
            s
            for s in self.plan.steps
            if s.tool == tool or len(_differing(planned[s.id], args)) < len(planned[s.id] | args)
        ]
        if not near:
            reason = "The plan has no step like this call." if self.plan.steps else "The run has no plan that holds it."
            return Departure(None, reason, diff_plans(Plan(), _one_step_plan(0, "", tool, args)))
        step = min(
            near,
            key=lambda s: (s.tool != tool, len(_differing(planned[s.id], args)), self.statuses[s.id] in _USED, s.id),
        )
        before = _one_step_plan(step.id, step.description, step.tool, planned[step.id])
        diff = diff_plans(before, _one_step_plan(step.id, step.description, tool, args))
        return Departure(step.id, self._reason(step, _differing(planned[step.id], args)), diff)

    def _reason(self, step: Step, differing: list[str]) -> str:
        if step.tool != self.checked.tool:
            return f"Step {step.id} uses another tool, `{step.tool}`."
        if differing:
            return f"It differs from step {step.id} in {shorten(', '.join(f'`{name}`' for name in differing), 200)}."
        if used := _USED.get(self.statuses[step.id]):
            return f"It is the same as step {step.id}, which {used}."
        if unmet := [need for need in step.depends_on if self.statuses[need] is not StepStatus.SUCCEEDED]:
            return f"It is step {step.id}, which must wait for step {unmet[0]}."
        return f"It is step {step.id}, but what allowed that step no longer holds."

    def _real_args(self, step: Step) -> JsonObject | None:
        """None while a reference cannot be filled in."""
        if step.tool in self.checked.scope.catalog:
            with suppress(BadReference, rfc8785.CanonicalizationError):
                args = PlannedCall.pattern(step, self.checked.scope).resolved(self.outputs).given
                rfc8785.dumps(args)  # an output can hold a number that no call may have
                return args
        return None

    def _shown_args(self, step: Step) -> JsonObject:
        real = self._real_args(step)
        return unescaped(step.args) if real is None else real


def diff_arguments(tool: str, before: JsonObject, after: JsonObject) -> PlanDiff:
    """How two calls of one tool differ, as a change to step 0."""
    return diff_plans(_one_step_plan(0, "", tool, before), _one_step_plan(0, "", tool, after))


def _differing(one: JsonObject, other: JsonObject) -> list[str]:
    same = {name for name in one.keys() & other.keys() if is_same_value(one[name], other[name])}
    return [name for name in one | other if name not in same]


def _one_step_plan(number: int, description: str, tool: str, args: JsonObject) -> Plan:
    return Plan(steps=(Step(id=number, description=description, tool=tool, args=args),))
