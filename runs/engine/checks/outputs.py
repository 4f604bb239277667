"""Where a step's output goes, and what can be said of that before the step has run."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from runs.engine.checks.calls import argument_field, check_call
from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.planned import FILE_NAME, FILE_TEXT, PlannedCall
from runs.engine.marks import EDIT_IN_PLACE
from runs.engine.plans.graph import Graph
from runs.engine.plans.references import Use, argument_name
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.tool import OutputFile
from runs.engine.values import MASK, MAX_OUTPUT_BYTES, Json, as_text, place


def output_file(source: PlannedCall, calls: Mapping[int, PlannedCall]) -> OutputFile | None:
    """The file to which one of `calls` writes the output of `source`. A whole file is preferred to a part of one."""
    inputs = (calls[need] for need in source.step.depends_on if need in calls)
    read = {path for call in inputs if not call.tool.side_effect for path in call.files(Access.READ)}
    files = (
        file
        for call in calls.values()
        for use in (call.unresolved if call.tool.side_effect else ())
        if use.reference.step == source.step.id and (file := _file_of(call, use, read))
    )
    return max(files, key=lambda file: (file.is_rewrite, file.is_whole, file.replaces), default=None)


def _file_of(call: PlannedCall, use: Use, read: set[str]) -> OutputFile | None:
    """The file that this reference is written to. Tools take a file's name in the same object as its text."""
    beside: Json = call.args
    for part in use.where[:-1]:
        beside = beside[part]
    name = argument_name(use.where)
    key = next((each for each in FILE_NAME if isinstance(beside, dict) and isinstance(beside.get(each), str)), None)
    if name not in FILE_TEXT or key is None:
        return None
    is_late = any(other.where == (*use.where[:-1], key) for other in call.unresolved)
    path = None if is_late else call.scope.workspace.rules.judge(beside[key], Access.WRITE).path
    replaces = name.startswith("content") and beside.get("mode") != "append"
    return OutputFile(path, place(use.reference.path), replaces and use.whole, replaces, replaces and path in read)


def with_room_for_a_file(call: PlannedCall) -> PlannedCall:
    """The call with its default word limit raised, so that a file is not shortened. Unchanged if the policy objects."""
    limit = call.tool.input_schema.get("properties", {}).get("max_words", {})
    if "maximum" not in limit or "max_words" in call.step.args or not call.scope.has_model:
        return call
    roomy = replace(call, args=call.args | {"max_words": limit["maximum"]})
    return roomy if set(check_call(roomy)) <= set(check_call(call)) else call


def check_outputs(calls: list[PlannedCall], graph: Graph) -> Iterator[Finding]:
    """Findings for the outputs that would be refused or would damage a file, as far as that can be told beforehand."""
    by_id = {call.step.id: call for call in calls}
    effects = [call.step.id for call in calls if call.tool.side_effect]
    passed_on = [(call, use) for call in calls if call.passes_data_on for use in call.unresolved]
    referred_to = {use.reference.step for _, use in passed_on}
    sources = [call for call in calls if call.step.id in referred_to]
    rewriters = [call for call in sources if call.tool.model_calls(call.known) and _is_rewrite(call, by_id)]
    wanted = {call.step.id for call in sources}.union(*(call.step.depends_on for call in rewriters))
    # An earlier side effect may change the file before it is read.
    steady = [by_id[n] for n in wanted & by_id.keys() if not any(graph.is_before(each, n) for each in effects)]
    losses = dict(_losses(steady))
    for call, use in passed_on:
        if use.reference.step in losses:
            yield finding(call.step.id, argument_field(use.where), Code.HIDDEN_VALUE, losses[use.reference.step])
    for call in rewriters:
        if not call.scope.has_model:
            message = "Rewriting a file needs a model. Without one, this step would only quote some of its lines."
            yield finding(call.step.id, "tool", Code.NEEDS_MODEL, message)
        for need in (need for need in call.step.depends_on if need in losses):
            yield finding(call.step.id, "depends_on", Code.HIDDEN_VALUE, losses[need])


def _is_rewrite(source: PlannedCall, calls: Mapping[int, PlannedCall]) -> bool:
    file = output_file(source, calls)
    return file is not None and file.is_rewrite


def _losses(sources: Iterable[PlannedCall]) -> Iterator[tuple[int, str]]:
    """The steps whose output would lack a part of what they read, each with the reason."""
    for call in sources:
        if call.unresolved or call.invalid:
            continue
        try:
            text = as_text(call.tool.foreseen_output(call.args, call.scope.workspace))
        except ToolError:
            continue  # it has a finding of its own, or fails when it runs
        reads = f"Step {call.step.id} reads"
        if len(text.encode(errors="replace")) > MAX_OUTPUT_BYTES:
            advice = "Read fewer lines, or change the file with `edit_file`."
            yield call.step.id, f"{reads} more than 1 MB, so its output would be cut, and the rest lost. {advice}"
        elif call.scope.holds_secret(text):
            loss = f"a secret, so its output would have `{MASK}` in that place, which is never written or sent."
            yield call.step.id, f"{reads} {loss} {EDIT_IN_PLACE}"
