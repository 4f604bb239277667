"""Whether a plan's fields, ids, dependencies and references are consistent."""

import re
from collections import Counter
from collections.abc import Iterator

from pydantic import BaseModel

from runs.engine.checks.calls import argument_field
from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.loops import check_loop
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.plans.graph import Graph
from runs.engine.plans.references import ITEM, MCP_TEXT, Path, Use, loses_dollar, strings, uses
from runs.engine.plans.schema import Plan, Step
from runs.engine.policy.schema import Effect
from runs.engine.schemas import hint, schema_at, type_words, types_of
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import TEXT
from runs.engine.values import JsonObject, shorten

_BRACKETED = re.compile(r"""[\[<{]{1,2}([^\[\]<>{}"\n]{1,200})[\]>}]{1,2}""")
_NAMES_STEP = re.compile(r"(?<![a-z])(?:steps?|node)[\s._#-]*(\d{1,9})", re.IGNORECASE)
_MEANS_OUTPUT = re.compile(
    r"placeholder|(previous|prior|earlier|last)[\s_](step|output|result)|insert.+here"
    r"|(output|result|summary|content)s?[\s_](of|from|here|goes)",
    re.IGNORECASE,
)


def check_structure(plan: Plan, graph: Graph, scope: Scope) -> Iterator[Finding]:
    yield from _unknown_fields(plan, None)
    if not plan.steps:
        yield finding(None, "steps", Code.INVALID_PLAN, "The plan has no steps. Add one.")
    if len(plan.steps) > scope.policy.max_steps:
        message = f"The plan has {len(plan.steps)} steps; the policy allows {scope.policy.max_steps} (max_steps)."
        yield finding(None, "steps", Code.TOO_MANY_STEPS, message)
    if plan.result is not None and plan.result not in plan.by_id:
        yield finding(
            None, "result", Code.INVALID_PLAN, f"`result` names step {plan.result}, which is not in the plan."
        )
    for step_id, count in Counter(step.id for step in plan.steps).items():
        if count > 1:
            yield finding(step_id, "id", Code.DUPLICATE_ID, f"{count} steps have the id {step_id}. Each needs its own.")
    for step in plan.steps:
        yield from _unknown_fields(step, step.id)
        if step.expect:
            yield from _unknown_fields(step.expect, step.id, "expect.")
        yield from _dependencies(step, graph)
        yield from _placeholders(step)
        yield from _escapes(step, plan)
        for use in uses(step.args, in_loop=step.is_loop):
            if fault := _reference_fault(use, step, plan, scope, _wanted_types(use, step, scope)):
                yield finding(step.id, argument_field(use.where), Code.BAD_REFERENCE, fault)
        for use in uses(step.for_each):
            if fault := _reference_fault(use, step, plan, scope, frozenset() if use.where else frozenset({"array"})):
                yield finding(step.id, "for_each", Code.BAD_REFERENCE, fault)
        if scope.is_for_outside_agent:
            yield from _beyond_outside_agents(step)
        elif step.is_loop:
            yield from check_loop(step, scope)


def _beyond_outside_agents(step: Step) -> Iterator[Finding]:
    if step.is_loop:
        message = "An outside agent is held to its plan call by call. Write one step for each item."
        yield finding(step.id, "for_each", Code.INVALID_PLAN, message)
    if step.expect:
        message = "An outside agent says itself whether a call has failed, so this would not be checked. Take it out."
        yield finding(step.id, "expect", Code.INVALID_PLAN, message)


def _unknown_fields(part: BaseModel, step: int | None, prefix: str = "") -> Iterator[Finding]:
    for name in part.model_extra or ():
        known = [field.alias or own_name for own_name, field in type(part).model_fields.items()]
        message = f"`{shorten(name)}` is not a known field{hint(name, known)}."
        yield finding(step, prefix + name, Code.INVALID_PLAN, message)


def _dependencies(step: Step, graph: Graph) -> Iterator[Finding]:
    if unknown := [str(need) for need in step.depends_on if need not in graph.needs]:
        message = f"There is no step {shorten(' or '.join(unknown))} to wait for."
        yield finding(step.id, "depends_on", Code.UNKNOWN_DEPENDENCY, message)
    for need in step.depends_on:
        if need == step.id:
            yield finding(step.id, "depends_on", Code.CYCLE, "This step waits for itself, so it can never start.")
        elif need in graph.needs and graph.is_before(step.id, need):
            message = f"This step waits for step {need}, which in turn waits for this one. Neither can start."
            yield finding(step.id, "depends_on", Code.CYCLE, message)
            return


def meant_step(text: str, step: Step) -> int | None:
    """If the text is a placeholder such as `[output of step 2]`, the step that it means."""
    if not (bracketed := _BRACKETED.fullmatch(text.strip())):
        return None
    if named := _NAMES_STEP.search(bracketed[1]):
        return int(named[1])
    return step.depends_on[-1] if step.depends_on and _MEANS_OUTPUT.search(bracketed[1]) else None


def _placeholders(step: Step) -> Iterator[Finding]:
    for where, text in strings(step.args):
        if (source := meant_step(text, step)) is not None:
            message = (
                f"This placeholder would be used as it is written. For the real output, write `${{steps.{source}}}`."
            )
            yield finding(step.id, argument_field(where), Code.PLACEHOLDER, message)


def _escapes(step: Step, plan: Plan) -> Iterator[Finding]:
    for where, text in strings(step.args):
        text = text.replace("$${item", "") if step.is_loop else text  # there, that is how to write it literally
        if "$${" in text and loses_dollar(text, plan.by_id.keys() - {step.id}):
            message = "`$${` becomes the plain text `${`, with one `$`. To keep both, write `$$${`."
            yield finding(step.id, argument_field(where), Code.ESCAPED_DOLLAR, message, Effect.WARN)


def _reference_fault(use: Use, step: Step, plan: Plan, scope: Scope, wanted: frozenset[str]) -> str | None:
    reference = use.reference
    text = shorten(reference.text)
    if reference.step is None:
        example = "${item.path}" if "item" in text[:16] else "${steps.2}"
        return f"`{text}` is not a reference. Write `{example}`, or `$${{` for a literal `${{`."
    if reference.step == ITEM:
        # What the elements are like follows from the step that gives the list. Other faults are found at `for_each`.
        whole = next((each.reference for each in uses(step.for_each) if each.whole and not each.where), None)
        if whole is None or whole.step not in plan.by_id:
            return None
        source, path, owner = plan.by_id[whole.step], (*whole.path, 0, *reference.path), "each item"
    elif reference.step in plan.by_id:
        source, path, owner = plan.by_id[reference.step], reference.path, f"the output of step {reference.step}"
    else:
        return f"`{text}` names step {reference.step}, which is not in the plan."
    if source.tool not in scope.catalog:
        return None
    try:
        given = types_of(_schema_of_output(source, path, scope))
    except LookupError as error:
        return f"`{text}` cannot be filled in: {owner} {error}."
    numbers = {"integer", "number"}
    if use.whole and given and wanted and not given & wanted and not (given & numbers and wanted & numbers):
        advice = " Name a part of it, or put text around it." if "string" in wanted else ""
        advice = " Name the part of it that is a list." if wanted == {"array"} and "object" in given else advice
        return f"`{text}` is {type_words(given)}, but {type_words(wanted)} is needed here.{advice}"
    return None


def _schema_of_output(source: Step, path: Path, scope: Scope) -> JsonObject:
    """Raises LookupError if the step's output has no such part."""
    if source.is_loop:
        listed = schema_at({"type": "array"}, path[:1])
        if not path:
            return listed
        path = path[1:]
    tool = scope.catalog[source.tool]
    is_mcp_text = isinstance(tool, ListedTool) and path == (MCP_TEXT,)
    return TEXT if is_mcp_text else schema_at(tool.output_schema(source.args), path)


def _wanted_types(use: Use, step: Step, scope: Scope) -> frozenset[str]:
    try:
        return types_of(schema_at(scope.catalog[step.tool].input_schema, use.where))
    except LookupError:
        return frozenset()  # the unknown tool or argument has a finding of its own
