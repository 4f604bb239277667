"""Which steps a preview may run, what the policy says of its results, and whether the files still fit them."""

import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from runs.engine.checks.approvers import unnamed_guarded_changes
from runs.engine.checks.calls import check_call
from runs.engine.checks.drift import FileChange, changed_files, how_changed
from runs.engine.checks.findings import Code, Finding, Report, finding
from runs.engine.checks.loops import reference_finding
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.references import BadReference
from runs.engine.plans.schema import Plan
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.applying import moved_since
from runs.engine.toolkit.changes import ABSENT, ChangeSet, fingerprint
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access, PathRules
from runs.engine.toolkit.scope import Scope
from runs.engine.values import Json

_BY_POLICY = (
    *(Code.TOOL_NOT_ALLOWED, Code.PATH_DENIED, Code.PATH_TRAVERSAL, Code.HOST_DENIED),
    *(Code.RULE, Code.GUARDED_PATH),
)
BLOCKED = "It is blocked, so it was not tried."
PAUSED = "It needs a confirmation, so it runs after approval."
AWAITS_GROUP = "A group must approve this call, so it runs after approval."


def is_contained(call: PlannedCall) -> bool:
    """Whether the call touches only the workspace, the sandbox and the model."""
    return all(tool.contained for tool in (call.tool, *call.nested)) and not call.uses_network


def why_not_previewed(call: PlannedCall, findings: Iterable[Finding]) -> str | None:
    """Why a preview leaves this call out, given the findings about it, or None if it may run on the draft."""
    if not is_contained(call):
        reaches_outside = call.tool.side_effect or call.uses_network or call.needs
        return "It reaches outside, so it runs after approval." if reaches_outside else "It runs only after approval."
    serious = [each for each in findings if not _is_unlisted_write(call, each) and each.code is not Code.LATE_ARGUMENTS]
    if any(each.blocks for each in serious):
        return BLOCKED
    if any(each.guards_call for each in serious):
        return AWAITS_GROUP
    return PAUSED if any(each.effect is Effect.CONFIRM for each in serious) else None


def stops_in_preview(call: PlannedCall, report: Report) -> tuple[bool, set[Finding]]:
    """For a call with its real values: whether it is not tried, and the findings that it may pass on a draft.

    What the policy refuses is for a person to decide on. Any other refusal is a fault of the plan, and fails the step.
    """
    for_people = (each for each in report.all if each.code in _BY_POLICY or each.effect is Effect.CONFIRM)
    passed = {each for each in report.all if _is_unlisted_write(call, each)}
    return why_not_previewed(call, for_people) is not None, passed


def _is_unlisted_write(call: PlannedCall, found: Finding) -> bool:
    writes = (verdict for use, verdict in call.paths if use.access is Access.WRITE)
    return any(verdict.refusal == "unlisted" and verdict.message == found.message for verdict in writes)


def changed_path_findings(call: PlannedCall, changes: ChangeSet, rules: PathRules) -> Iterator[Finding]:
    """What `[paths]` says of the changes that a call made without naming them. `rules` sees the files as changed."""
    step, named = call.step.id, call.files(Access.WRITE)
    for change in changes.items:
        field = f"changes.{change.path}"
        verdict = rules.judge_resolved(change.path, Access.WRITE, None)
        if verdict.refusal and change.path not in named:
            effect = Effect(call.scope.policy.unlisted) if verdict.refusal == "unlisted" else Effect.DENY
            yield finding(step, field, Code.PATH_DENIED, verdict.message, effect)
        if call.tool.changes_unseen and change.after and change.after.mode & (stat.S_ISUID | stat.S_ISGID):
            message = f"`{change.path}` would run with its owner's rights (setuid or setgid), which no command may set."
            yield finding(step, field, Code.PATH_DENIED, message)
        if change.after and change.after.is_link:
            refusal = rules.judge(change.path, Access.LIST).refusal
            if refusal == "denied" and verdict.refusal != "denied":
                yield finding(step, field, Code.PATH_DENIED, f"`{change.path}` would be a link to a denied file.")
            elif refusal in ("outside", "invalid"):
                message = f"`{change.path}` would be a link that does not lead to a place inside the workspace."
                yield finding(step, field, Code.PATH_TRAVERSAL, message)


def rules_after(rules: PathRules, changes: ChangeSet) -> PathRules:
    return rules.over({change.path: change.after for change in changes.items})


@dataclass(frozen=True)
class PreviewResults:
    """What a preview has come to, beside the policy and the workspace as they are now."""

    plan: Plan
    scope: Scope
    files: Mapping[str, str]  # the fingerprints in the real workspace that it rests on
    outputs: Mapping[int, Json] = field(default_factory=dict)  # also of the steps that had finished before it
    changes_by_step: Mapping[int, ChangeSet] = field(default_factory=dict)  # each step that it ran, in that order
    remaining: frozenset[int] = frozenset()  # the steps that it did not run

    @cached_property
    def changes(self) -> ChangeSet:
        return ChangeSet.combined(self.changes_by_step.values())

    @cached_property
    def calls(self) -> dict[int, PlannedCall]:
        """The calls of its steps, with their real values where it gives them."""
        steps = (step for step in self.plan.steps if step.id in self.remaining or step.id in self.changes_by_step)
        calls = {call.step.id: call for call in PlannedCall.all_planned(steps, self.scope)}
        for number, call in calls.items():
            with suppress(BadReference):
                calls[number] = call.resolved(self.outputs) if gives_all_values(call, self.outputs) else call
        return calls

    def report(self, planned: Report) -> Report:
        """The findings about the plan as it is written, brought up to date with what the preview has shown."""
        settled = {n for n, call in self.calls.items() if n in self.changes_by_step or is_shown(call, self.outputs)}
        found = [*planned.all, *self._about_values(), *self._about_changes()]
        return Report.of(each for each in found if not (each.code is Code.LATE_ARGUMENTS and each.step in settled))

    def _about_values(self) -> Iterator[Finding]:
        for number, call in self.calls.items():
            planned = PlannedCall.planned(call.step, self.scope)
            if planned.is_resolved or not gives_all_values(planned, self.outputs):
                continue
            try:
                found = check_call(planned.resolved(self.outputs))
            except BadReference as error:
                yield reference_finding(planned, error)
            else:
                yield from (each for each in found if number in self.remaining or each.code in _BY_POLICY)

    def _about_changes(self) -> Iterator[Finding]:
        rules, kept = rules_after(self.scope.workspace.rules, self.changes), {c.path: c for c in self.changes.items}
        for number, changes in self.changes_by_step.items():
            # A file that one step makes and a later one deletes never reaches the workspace.
            lasting = ChangeSet(items=tuple(kept[path] for path in changes.paths if path in kept))
            if call := self.calls.get(number):
                yield from changed_path_findings(call, lasting, rules)
                yield from unnamed_guarded_changes(call, lasting.paths, self.scope.policy)

    def moved(self, *, match_again: bool) -> tuple[FileChange, ...]:
        """The files that are no longer as the preview found them.

        `match_again` also looks for files that a step would now pick by their content, which means searching them all.
        """
        workspace = self.scope.workspace
        before = {change.path: fingerprint(change.before) for change in self.changes.items} | dict(self.files)
        # Such a path has no fingerprint until what is in its way has been deleted. That is compared in its place.
        swapped = self.changes.swapped
        compared = {path: state for path, state in self.files.items() if path not in swapped}
        now = changed_files(compared, workspace) | workspace.states(moved_since(workspace, self.changes))
        found = {path: self._change(path, how_changed(before[path], state)) for path, state in now.items()}
        for number, call in self.calls.items() if match_again else ():
            for path in _matched_files(call) if number in self.changes_by_step else ():
                if self.files.get(path, ABSENT) == ABSENT:
                    found.setdefault(path, FileChange(path=path, how="created or changed", step=number, field="args"))
        return tuple(found[path] for path in sorted(found))

    def _change(self, path: str, how: str) -> FileChange:
        naming = (
            (call.step.id, f"args.{use.argument}")
            for call in (*self.calls.values(), *PlannedCall.all_planned(self.plan.steps, self.scope))
            for use, verdict in call.paths
            if verdict.path == path
        )
        changing = ((number, "args") for number, changes in self.changes_by_step.items() if path in changes.paths)
        step, argument = next(naming, None) or next(changing, (self.plan.steps[0].id, "args"))
        return FileChange(path=path, how=how, step=step, field=argument)


def _matched_files(call: PlannedCall) -> list[str]:
    if call.is_loop and not call.items:
        return []
    try:
        return [path for each in call.each_call for path in each.tool.matched_files(each.args, each.scope.workspace)]
    except ToolError:
        return []  # it would match nothing now, which the files that it did change show


def gives_all_values(call: PlannedCall, steps: Iterable[int]) -> bool:
    """Whether all the references of the call's step are to these steps."""
    return call.step.sources <= set(steps) and all(use.reference.step is not None for use in call.unresolved)


def is_shown(call: PlannedCall, previewed: Iterable[int]) -> bool:
    """Whether approving a preview with the outputs of these steps settles the call's late arguments."""
    return not is_contained(call) and gives_all_values(call, previewed)
