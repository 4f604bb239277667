"""The last look at a step before it runs: real values filled in, and the policy as it stands now."""

import hashlib
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from runs.actions.steps import Outcome
from runs.engine.checks.calls import check_call, repeated_effects, unknown_tool
from runs.engine.checks.files import file_findings, replaces_files
from runs.engine.checks.findings import Code, Finding, GroupApprovals, Report, groups_in
from runs.engine.checks.marks import marks_in_outputs
from runs.engine.checks.outputs import output_file, with_room_for_a_file
from runs.engine.checks.planned import PlannedCall, with_element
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
from runs.state.standing_approvals import StandingLimits
from runs.worker.looping import Item, Loop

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
    loop: Loop | None = None  # set if it is a loop that is to go through its items

    @property
    def on_draft(self) -> bool:
        """Whether it changes nothing by itself. A loop does not: its items do."""
        return self.call.is_loop or isinstance(self.call.scope.workspace, Draft)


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
    by_groups: GroupApprovals
    standing: StandingLimits | None  # set if standing approvals started this version, so nobody saw its preview

    def settles_late_values(self, call: PlannedCall) -> bool:
        if self.standing:
            return self.standing.waives_confirmation(call.step.id)
        return self.previewed is not None and is_shown(call, self.previewed)


def dispatch(
    step: schema.Step,
    scope: Scope,
    results: Results,
    overridden: set[Finding],
    last: Attempt | None,
    preview: int | None = None,
    item: Item | None = None,
) -> Dispatch | Outcome:
    """The call to make or to ask about, or else the step's failure. A step that a preview does not try is SKIPPED.

    For a loop without `item`, only the list is worked out here. `prepare_loop` goes on from that.
    """
    try:
        return _checked(step, scope, results, overridden, last, preview, item)
    except Exception as error:
        # If this error killed the worker, it would kill every worker that took the run over too.
        logger.exception("The check of step %s broke.", step.id)
        return refused(f"Its check broke unexpectedly ({type(error).__name__}). The server's log has the details.")


def _checked(
    step: schema.Step,
    scope: Scope,
    results: Results,
    overridden: set[Finding],
    last: Attempt | None,
    preview: int | None,
    item: Item | None,
) -> Dispatch | Outcome:
    if scope.policy_file.error:
        return refused(scope.policy_file.error)
    if step.tool not in scope.catalog:
        return refused(unknown_tool(step, scope).message)
    if preview is None and scope.catalog[step.tool].contained:
        scope = scope.on_draft(item.draft if item else {})
    planned = replace(PlannedCall.pattern(step, scope), item=item.number if item else 0)
    outputs = with_element(results.outputs, item.element) if item else results.outputs
    if planned.passes_data_on and (cut := step.sources & results.cut):
        return refused(f"The output of step {min(cut)} was cut at 1 MB, and a part is never written or sent.")
    try:
        if not planned.is_loop and (reason := marks_in_outputs(planned, outputs, results.verbatim)):
            return refused(reason, item)
        call = planned.resolved(outputs)
    except references.BadReference as error:
        return refused(str(error))
    if call.is_loop:
        return Dispatch(call, ResolvedCall(args=storable(call.sent, mask)), False, {}, (), False, None, preview)
    if file := _output_file(planned, results.plan):
        call = with_room_for_a_file(call)
    found = [*check_call(call), *file_findings(call), *repeated_effects(call, results.effects)]
    is_settled = preview is not None or results.settles_late_values(call)
    report = Report.of(each for each in found if not (is_settled and each.code is Code.LATE_ARGUMENTS))
    if preview is not None:
        is_not_tried, overridden = stops_in_preview(call, report)
        if is_not_tried:
            return Outcome(StepStatus.SKIPPED)
    for finding in report.all:
        if finding.blocks and finding not in overridden:
            return refused(f"{finding.message} ({finding.code}, at `{finding.field}`)", item)
    targets = {path: scope.workspace.state(path) for path in call.files(Access.WRITE)}
    # Appending to a busy file, or changing one passage of it, keeps what others have added. Replacing it does not.
    is_volatile = scope.workspace.rules.is_volatile
    steady = {path: state for path, state in targets.items() if replaces_files(call) or not is_volatile(path)}
    changed = [path for number, path in results.to_confirm if number == step.id]
    drift = [f"`{mask(path)}` has changed again, and this step rests on it." for path in changed]
    reasons = [*drift, *(finding.message for finding in report.having(Effect.CONFIRM))]
    for_groups = report.having(Effect.APPROVAL) if preview is None else []
    reasons += [finding.message for finding in for_groups if not results.by_groups.covers(finding)]
    reasons += map(mask, results.standing.reasons_to_ask(call)) if results.standing else ()
    for path in (path for path, state in steady.items() if results.files.get(path, state) != state):
        if not step.sources:
            reasons.append(f"`{path}` has changed since this step's diff was shown.")
        elif path in results.read:
            reasons.append(f"`{path}` has changed since this plan was made, and the text may rest on the old one.")
    inputs = inputs_of(step, results, item and item.element)
    resolved = ResolvedCall(
        args=storable(call.sent, mask),
        files={mask(path): steady.get(path, "volatile") for path in targets},
        preview=call.file_diff(),
        reasons=tuple(dict.fromkeys(reasons)),
        groups=tuple(groups_in(for_groups)),
        warnings=tuple(mask(finding.message) for finding in report.having(Effect.WARN)),
        inputs_hash=inputs_hash(call, inputs),
    )
    confirmed = item.confirmed if item else _confirmed_in(last, step.tool)
    needs_person = bool(reasons) and not _is_confirmed(resolved, drift, confirmed, item.files if item else {})
    hide_something = any(each.step not in results.verbatim and holds_mark(each.output) for each in inputs)
    return Dispatch(call, resolved, needs_person, targets, inputs, hide_something, file, preview)


def inputs_of(step: schema.Step, results: Results, element: Json) -> tuple[Input, ...]:
    """What the steps that it waits for give it. To an item, those that make the list give only its own element."""
    listing = references.steps_named(step.for_each)
    given = {number: results.outputs.get(number) for number in step.depends_on if number not in listing}
    if listing:
        # If one of them could have hidden something, the element counts as that step's.
        given[min(listing, key=lambda number: (number in results.verbatim, number))] = element
    needs = (results.plan.by_id[number] for number in sorted(given))
    return tuple(Input(need.id, need.description or need.tool, given[need.id]) for need in needs)


def inputs_hash(call: PlannedCall, inputs: tuple[Input, ...]) -> str:
    """What tells apart two items with equal arguments, if their tool also works on its inputs."""
    if not (call.item and (call.tool.needs_inputs or call.tool.model_calls(call.known))):
        return ""
    return hashlib.sha256(dumps([each.output for each in inputs]).encode()).hexdigest()


def _output_file(call: PlannedCall, plan: schema.Plan) -> OutputFile | None:
    """Only a model needs to be told where its output goes."""
    if call.item or not call.tool.model_calls(call.known):
        return None
    near = (step for step in plan.steps if call.step.id in step.depends_on or step.id in call.step.depends_on)
    return output_file(call, {each.step.id: each for each in PlannedCall.all_planned(near, call.scope)})


def refused(reason: str, item: Item | None = None) -> Outcome:
    if item and not reason.startswith(name := f"Item {item.number}: "):
        reason = name + reason
    return Outcome(StepStatus.FAILED, f"It was refused before it could run. {reason}")


def _confirmed_in(last: Attempt | None, tool: str) -> ResolvedCall | None:
    return last.resolved if last and last.confirmed_by_id and not last.is_withdrawn and last.tool == tool else None


def _is_confirmed(now: ResolvedCall, drift: list[str], confirmed: ResolvedCall | None, own: Mapping[str, str]) -> bool:
    """`own` has the files as earlier items of the same confirmed list have left them."""
    if confirmed is None or dumps(confirmed.args) != dumps(now.args) or confirmed.files.keys() != now.files.keys():
        return False
    has_same_files = all(state in (confirmed.files[path], own.get(path)) for path, state in now.files.items())
    return has_same_files and set(drift) <= set(confirmed.reasons) and set(now.groups) <= set(confirmed.groups)
