"""The plan that "Run again" submits.

A plan that changed while it ran still holds the steps that had finished or been skipped by then, which its check leaves
out. In a new run those steps run again, and can clash with the steps that were added after them.
"""

from runs.engine.checks.findings import Code, Finding
from runs.engine.checks.order import clash_over_glob
from runs.engine.checks.plan import check_plan
from runs.engine.plans.edits import with_step
from runs.engine.plans.graph import Graph
from runs.engine.plans.schema import Plan
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.paths import Access
from runs.state.run_state import RunState

_CLASHES = (Code.DUPLICATE_STEP, Code.WRITE_CONFLICT, Code.UNKNOWN_DEPENDENCY, Code.TOO_MANY_STEPS)


def plan_to_repeat(state: RunState) -> Plan:
    """The last plan. Where it has to differ in order to run from its start, its explanation says how."""
    plan, clashes = state.plan, _clashes(state, state.plan)
    skipped = [number for number in state.graph.order if state.step(number).status is StepStatus.SKIPPED]
    for number in reversed(skipped):
        if not clashes:
            break
        shorter = _without(plan, number)
        if shorter.steps and len(fewer := _clashes(state, shorter)) < len(clashes):
            plan, clashes = shorter, fewer
    dropped = [step for step in state.plan.steps if step.id not in plan.by_id]
    notes = [
        f"Step {step.id} is left out: run {state.run.pk} skipped it, and it no longer fits the rest of the plan."
        for step in dropped
    ]
    if dropped:
        left_out = [*plan.left_out, *(step.description or step.tool for step in dropped)]
        plan = plan.model_copy(update={"left_out": left_out})
    for number in sorted({each.step for each in clashes if each.code is Code.WRITE_CONFLICT and each.step is not None}):
        step, graph = plan.by_id[number], Graph(plan)
        earlier = [n for n in plan.by_id if _came_first(state, n, number) and not graph.is_before(n, number)]
        plan = Plan.model_validate(with_step(plan, step.data() | {"depends_on": [*step.depends_on, *earlier]}))
        notes += [f"Step {number} now waits for step {n}, which came before it in run {state.run.pk}." for n in earlier]
    return plan.model_copy(update={"explanation": " ".join(notes)}) if notes else plan


def _clashes(state: RunState, plan: Plan) -> list[Finding]:
    return [finding for finding in check_plan(plan, state.scope).all if finding.code in _CLASHES]


def _without(plan: Plan, number: int) -> Plan:
    """The plan without this step, and without those that depend on it, which were skipped with it."""
    gone = {number, *Graph(plan).after([number])}
    steps = [step.data() for step in plan.steps if step.id not in gone]
    return plan.model_copy(update={"steps": steps, "result": None if plan.result in gone else plan.result})


def _came_first(state: RunState, first: int, second: int) -> bool:
    """Whether the first step had finished before the second could start, and they use the same file."""
    if first not in state.planned or state.step(first).status is not StepStatus.SUCCEEDED:
        return False
    finished, started = state.step(first).finished_at, state.step(second).started_at
    files, others = (set(state.planned[number].files(Access.READ, Access.WRITE)) for number in (first, second))
    shares = bool(files & others or clash_over_glob(state.planned[first], state.planned[second]))
    return first != second and shares and (not started or bool(finished and finished <= started))
