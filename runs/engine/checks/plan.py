"""The check of a whole plan, which reports all its findings at once."""

from collections.abc import Iterator

import rfc8785

from runs.engine.checks.calls import argument_field, check_call, normalised_arguments, repeated_effects, unknown_tool
from runs.engine.checks.files import check_files
from runs.engine.checks.findings import Code, Finding, Report, finding
from runs.engine.checks.loops import without_kept_items
from runs.engine.checks.order import missing_files, write_conflicts
from runs.engine.checks.outputs import check_outputs
from runs.engine.checks.planned import PlannedCall
from runs.engine.checks.structure import check_structure
from runs.engine.deadline import OutOfTime, check_time, time_limit
from runs.engine.plans.graph import Graph
from runs.engine.plans.history import History
from runs.engine.plans.references import steps_named, uses
from runs.engine.plans.schema import Plan, Step
from runs.engine.toolkit.scope import Scope

PLAN_SECONDS = 10.0


def check_plan(plan: Plan, scope: Scope, history: History | None = None) -> Report:
    """Check the steps that have not run yet. They may refer to those that have."""
    if scope.policy_file.error:
        return Report.of([policy_error(scope)])
    try:
        with time_limit(PLAN_SECONDS):
            return _check(plan, scope, history or History())
    except OutOfTime:
        check_time()  # the caller's own limit may be the one that has passed
        message = "The plan takes too long to check. Make it smaller, or the policy's rules simpler."
        return Report.of([finding(None, "steps", Code.INVALID_PLAN, message)])


def _check(plan: Plan, scope: Scope, history: History) -> Report:
    graph, finished = Graph(plan), history.settled
    pending = [step for step in plan.steps if step.id not in finished]
    calls = [without_kept_items(call, history) for call in PlannedCall.all_planned(pending, scope)]
    single = [each for call in calls for each in call.each_call]
    found = [
        *check_structure(plan, graph, scope),
        *(unknown_tool(step, scope) for step in pending if step.tool not in scope.catalog),
        *(each for call in calls for each in check_call(call)),
        *(each for call in calls for each in repeated_effects(call, history.effects)),
        *_outages(calls, scope),
        *_uses_of_missing_outputs(pending, history),
        *_duplicates(calls),
        *write_conflicts(calls, graph),
        *missing_files(single, graph),
        *check_files(single, graph),
        *_conflicts(calls),
        *check_outputs(calls, graph),
        *_budget(calls, scope),
    ]
    return Report.of(each for each in found if each.step not in finished)


def policy_error(scope: Scope) -> Finding:
    return finding(None, "policy", Code.POLICY_ERROR, scope.policy_file.error or "")


def _outages(calls: list[PlannedCall], scope: Scope) -> Iterator[Finding]:
    """Findings for MCP servers that are down. `check_call` omits these, because a server may be back by the call."""
    for call in calls:
        for tool in (call.tool, *call.nested):
            if outage := scope.outage(tool.name):
                yield finding(call.step.id, "tool" if tool is call.tool else "args.tools", Code.UNKNOWN_TOOL, outage)


def _uses_of_missing_outputs(pending: list[Step], history: History) -> Iterator[Finding]:
    for step in pending:
        for need in history.skipped.intersection(step.depends_on):
            message = f"Step {need} was skipped, so a step that waits for it can never start."
            yield finding(step.id, "depends_on", Code.UNKNOWN_DEPENDENCY, message)
        for use in uses(step.args):
            if use.reference.step in history.silent:
                message = f"Step {use.reference.step} was marked as done by a person, so it has no output to use."
                yield finding(step.id, argument_field(use.where), Code.BAD_REFERENCE, message)
        for source in history.silent & steps_named(step.for_each):
            message = f"Step {source} was marked as done by a person, so it has no output to use."
            yield finding(step.id, "for_each", Code.BAD_REFERENCE, message)


def _duplicates(calls: list[PlannedCall]) -> Iterator[Finding]:
    first: dict[bytes, int] = {}
    for call in calls:
        if call.tool.repeatable or call.invalid:
            continue
        step = call.step
        try:
            key = rfc8785.dumps([step.tool, normalised_arguments(call), step.depends_on, step.for_each])
        except rfc8785.CanonicalizationError:
            continue  # a link's target or a tool's default can be beyond canonical JSON
        if first.setdefault(key, step.id) != step.id:
            message = f"Step {first[key]} already does exactly this. Remove one of them."
            yield finding(step.id, "args", Code.DUPLICATE_STEP, message)


def _conflicts(calls: list[PlannedCall]) -> Iterator[Finding]:
    for call in calls:
        for path, message in call.tool.conflicts(call.known, call.scope.workspace):
            yield finding(call.step.id, f"changes.{path}", Code.CHANGED_SINCE, message)


def fewest_model_calls(calls: list[PlannedCall]) -> int:
    single = [each for call in calls for each in call.each_call]
    judged = sum(1 for call in single if call.step.expect and call.step.expect.judge)
    return judged + sum(call.tool.model_calls(call.known) for call in single)


def _budget(calls: list[PlannedCall], scope: Scope) -> Iterator[Finding]:
    needed = fewest_model_calls(calls)
    if scope.has_model and needed > (allowed := scope.policy.max_model_calls):
        message = f"The plan needs at least {needed} model calls; the policy allows {allowed} (max_model_calls)."
        yield finding(None, "steps", Code.OVER_BUDGET, message)
