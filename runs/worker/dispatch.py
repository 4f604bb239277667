"""The last look at a step before it runs: real values filled in, and the policy as it stands now."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from runs.actions.steps import Outcome
from runs.engine.checks.calls import check_call, repeated_effects, unknown_tool
from runs.engine.checks.files import file_findings, replaces_files
from runs.engine.checks.findings import Code, Finding, Report
from runs.engine.checks.marks import marks_in_outputs
from runs.engine.checks.outputs import output_file, with_room_for_a_file
from runs.engine.checks.planned import PlannedCall
from runs.engine.checks.previews import is_shown, stops_in_preview
from runs.engine.marks import holds_mark
from runs.engine.plans import references, schema
from runs.engine.plans.history import PastEffect
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.draft import Draft
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.tool import Input, OutputFile
from runs.engine.values import Json, dumps, storable
from runs.masking import mask
from runs.models import Attempt, ResolvedCall

logger = logging.getLogger("agentui")


@dataclass(frozen=True)
class Dispatch:
    call: PlannedCall
    resolved: ResolvedCall
    needs_person: bool
    targets: dict[str, str]  # the files that it would change, as they are now
    inputs: tuple[Input, ...]
    inputs_hide_something: bool  # one of them holds a mask or a cut mark, which the step could copy
    output_file: OutputFile | None
    preview: int | None = None  # the number of the preview that it is part of
    held: Outcome | None = None  # set if it has run before, and only its confirmed changes are left to apply

    @property
    def on_draft(self) -> bool:
        return isinstance(self.call.scope.workspace, Draft)


@dataclass(frozen=True)
class Results:
    """What the run has left so far for later steps."""

    outputs: Mapping[int, Json]
    cut: set[int]
    files: Mapping[str, str]
    effects: tuple[PastEffect, ...]
    read: frozenset[str]  # the files that the plan reads
    plan: schema.Plan
    verbatim: Collection[int]  # the steps whose outputs hold text such as `[secret]` that hides nothing
    to_confirm: Collection[tuple[int, str]]  # each side effect with a changed file that it rests on
    previewed: Collection[int] | None  # the steps whose outputs were in the approved preview, if there was one


def dispatch(
    step: schema.Step,
    scope: Scope,
    results: Results,
    overridden: set[Finding],
    last: Attempt | None,
    preview: int | None = None,
) -> Dispatch | Outcome:
    """The call to make or to ask about, or else the step's failure. A step that a preview leaves out is SKIPPED."""
    try:
        return _checked(step, scope, results, overridden, last, preview)
    except Exception as error:
        # If this error killed the worker, it would kill every worker that took the run over too.
        logger.exception("The check of step %s broke.", step.id)
        return _refused(f"Its check broke unexpectedly ({type(error).__name__}). The server's log has the details.")


def _checked(
    step: schema.Step,
    scope: Scope,
    results: Results,
    overridden: set[Finding],
    last: Attempt | None,
    preview: int | None,
) -> Dispatch | Outcome:
    if scope.policy_file.error:
        return _refused(scope.policy_file.error)
    if step.tool not in scope.catalog:
        return _refused(unknown_tool(step, scope).message)
    if preview is None and scope.catalog[step.tool].contained:
        scope = scope.on_draft({})
    planned = PlannedCall.planned(step, scope)
    for use in planned.unresolved:
        if planned.passes_data_on and (source := use.reference.step) in results.cut:
            return _refused(f"The output of step {source} was cut at 1 MB, and a part is never written or sent.")
    try:
        if reason := marks_in_outputs(planned, results.outputs, results.verbatim):
            return _refused(reason)
        call = planned.resolved(results.outputs)
    except references.BadReference as error:
        return _refused(str(error))
    if file := _output_file(planned, results.plan):
        call = with_room_for_a_file(call)
    found = [*check_call(call), *file_findings(call), *repeated_effects(call, results.effects)]
    is_settled = preview is not None or (results.previewed is not None and is_shown(call, results.previewed))
    report = Report.of(each for each in found if not (is_settled and each.code is Code.LATE_ARGUMENTS))
    if preview is not None:
        is_left_out, overridden = stops_in_preview(call, report)
        if is_left_out:
            return Outcome(StepStatus.SKIPPED)
    for finding in report.all:
        if finding.blocks and finding not in overridden:
            return _refused(f"{finding.message} ({finding.code}, at `{finding.field}`)")
    targets = {path: scope.workspace.state(path) for path in call.files(Access.WRITE)}
    # Appending to a busy file, or changing one passage of it, keeps what others have added. Replacing it does not.
    is_volatile = scope.workspace.rules.is_volatile
    steady = {path: state for path, state in targets.items() if replaces_files(call) or not is_volatile(path)}
    changed = [path for number, path in results.to_confirm if number == step.id]
    drift = [f"`{mask(path)}` has changed again, and this step rests on it." for path in changed]
    reasons = [*drift, *(finding.message for finding in report.having(Effect.CONFIRM))]
    for path in (path for path, state in steady.items() if results.files.get(path, state) != state):
        if not planned.unresolved:
            reasons.append(f"`{path}` has changed since this step's diff was shown.")
        elif path in results.read:
            reasons.append(f"`{path}` has changed since this plan was made, and the text may rest on the old one.")
    resolved = ResolvedCall(
        args=storable(call.sent, mask),
        files={mask(path): steady.get(path, "volatile") for path in targets},
        preview=call.file_diff(),
        reasons=tuple(dict.fromkeys(reasons)),
        warnings=tuple(mask(finding.message) for finding in report.having(Effect.WARN)),
    )
    needs_person = bool(reasons) and not _is_confirmed(step.tool, resolved, drift, last)
    inputs = tuple(
        Input(need.id, need.description or need.tool, results.outputs.get(need.id))
        for need in (results.plan.by_id[number] for number in step.depends_on)
    )
    hide_something = any(each.step not in results.verbatim and holds_mark(each.output) for each in inputs)
    return Dispatch(call, resolved, needs_person, targets, inputs, hide_something, file, preview)


def _output_file(call: PlannedCall, plan: schema.Plan) -> OutputFile | None:
    """Only a model needs to be told where its output goes."""
    if not call.tool.model_calls(call.known):
        return None
    near = (step for step in plan.steps if call.step.id in step.depends_on or step.id in call.step.depends_on)
    return output_file(call, {each.step.id: each for each in PlannedCall.all_planned(near, call.scope)})


def _refused(reason: str) -> Outcome:
    return Outcome(StepStatus.FAILED, f"It was refused before it could run. {reason}")


def _is_confirmed(tool: str, resolved: ResolvedCall, drift: list[str], last: Attempt | None) -> bool:
    if last is None or last.confirmed_by_id is None or last.is_withdrawn or last.tool != tool:
        return False
    is_same_call = dumps([last.resolved.args, last.resolved.files]) == dumps([resolved.args, resolved.files])
    return is_same_call and set(drift) <= set(last.resolved.reasons)
