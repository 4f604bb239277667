"""A preview as it stands: its steps, its changes, and whether it can still be approved."""

import hashlib
from collections.abc import Collection
from dataclasses import replace

from django.utils.functional import cached_property  # Python 3.11's own holds one lock for all instances

from runs.audit.proof import content_hash
from runs.engine.checks.findings import Finding, Report
from runs.engine.checks.planned import PlannedCall
from runs.engine.checks.previews import AWAITS_GROUP, PAUSED, PreviewResults, why_not_previewed
from runs.engine.plans.graph import Graph
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.changes import ChangeSet, fingerprint
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.values import dumps, storable
from runs.models import Cause, Preview, PreviewStatus, ResolvedCall, Run, RunStatus, Step
from runs.models.previews import change_set_in
from runs.state.history import RunHistory, approved_by_groups
from runs.state.items import item_rows
from runs.state.step_state import StepState, states_of


def steps_of(preview: Preview) -> list[Step]:
    """The preview's rows, in the order in which they ended. Changes must be combined in that order."""
    return list(preview.steps.with_results().select_related("attempt__file_hashes").order_by("place", "number"))


def has_run_here(row: Step) -> bool:
    """Whether the preview ran this step to its end. A step that had finished before it shares the run's attempt."""
    return row.status == StepStatus.SUCCEEDED and row.attempt is not None and row.attempt.step_id == row.pk


def changes_by_step(rows: Collection[Step]) -> dict[int, ChangeSet]:
    return {row.number: change_set_in(row.attempt.changes) for row in rows if row.attempt and has_run_here(row)}


def hash_of(preview: Preview, rows: Collection[Step]) -> str:
    """Covers the plan, each changed byte, and each step's real arguments and output.

    The arguments that are shown for the other steps follow from the plan and the outputs. The salts are included, so
    that the hash lets nobody test a guess at a file's content.
    """
    kept = [preview.changes, preview.files]
    for row in sorted(rows, key=lambda row: row.number):
        kept += [row.output, row.attempt.call, row.attempt.changes] if row.attempt else [row.output]
    statuses = sorted((row.number, row.status, row.output_is_cut) for row in rows)
    digests = [content_hash(content.salt, content.body) if content else None for content in kept]
    return hashlib.sha256(dumps([preview.version.plan.hash, statuses, digests]).encode()).hexdigest()


class PreviewState:
    """Each part is loaded when it is first asked for."""

    def __init__(self, run: Run, row: Preview, run_history: RunHistory, *, with_outputs: bool = True) -> None:
        self.row, self._run, self._history, self._with_outputs = row, run, run_history, with_outputs
        self._plan, self._scope = row.version.plan, run_history.scope

    @classmethod
    def of(cls, run: Run, row: Preview, scope: Scope) -> "PreviewState":
        """Any preview of the run, also one of a plan that is not its newest version."""
        run = run.with_version(row.version)
        return cls(run, row, RunHistory(run, scope))

    @cached_property
    def status(self) -> PreviewStatus:
        """A ready preview is stale from the moment that its files change, whether or not that has been recorded."""
        run, status = self._run, PreviewStatus(self.row.status)
        is_open = status is PreviewStatus.READY and run.status == RunStatus.REVIEW and run.is_workspace_served
        return PreviewStatus.STALE if is_open and self.staleness(match_again=False) else status

    @property
    def hash(self) -> str | None:
        return self.row.hash or None

    @cached_property
    def rows(self) -> list[Step]:
        return steps_of(self.row)

    @cached_property
    def results(self) -> PreviewResults:
        done = [row for row in self.rows if row.status == StepStatus.SUCCEEDED]
        stored = self.row.files.value if self.row.files else None
        return PreviewResults(
            self._plan,
            self._scope,
            stored if isinstance(stored, dict) else {},
            {row.number: row.output.value for row in done if row.output},
            changes_by_step(done),
            frozenset(row.number for row in self.rows if row.status == StepStatus.PENDING),
        )

    @property
    def changes(self) -> ChangeSet:
        """All that it changes; while it runs, what it has changed so far."""
        return self.results.changes

    def changes_of(self, step: int) -> ChangeSet:
        return self.results.changes_by_step.get(step) or ChangeSet()

    def changed_after(self, step: int) -> list[str]:
        """The paths that later steps changed after this one had run."""
        order = list(self.results.changes_by_step)
        later = order[order.index(step) + 1 :] if step in order else []
        return ChangeSet.combined(map(self.changes_of, later)).paths

    @cached_property
    def _steps(self) -> dict[int, StepState]:
        steps = states_of(self.rows, item_rows(self.row), with_outputs=self._with_outputs)
        for number in self.results.remaining if self._with_outputs else ():
            if (call := self.results.calls.get(number)) and call.is_resolved:
                steps[number] = replace(steps[number], resolved=self._as_shown(call)).with_items({})
        return steps

    def _as_shown(self, call: PlannedCall) -> ResolvedCall:
        items = None if call.items is None else tuple(map(self._as_shown, call.items))
        return ResolvedCall(args=storable(call.sent, self._scope.mask), items=items)

    def step(self, number: int) -> StepState:
        """A step that it has not run is `pending`, and has its real arguments where the preview gives them."""
        return self._steps.get(number, StepState())

    @cached_property
    def report(self) -> Report:
        """What the policy says now, of the plan and of all that the preview has shown."""
        planned = self._history.report
        return planned if self._scope.policy_file.error else self.results.report(planned)

    def _reason_against(self, number: int) -> str | None:
        if (call := self.results.calls.get(number)) is None:
            return "It has no usable tool."
        about_call = (each for each in self.report.all if not each.field.startswith("changes."))
        return why_not_previewed(call, (each for each in about_call if each.step in (number, None)))

    @cached_property
    def not_tried(self) -> dict[int, str]:
        """The steps that it does not run, each with the reason."""
        reasons = {number: why for number in sorted(self.results.remaining) if (why := self._reason_against(number))}
        graph = Graph(self._plan)
        for number in list(reasons):
            for later in self.results.remaining.intersection(graph.after([number])):
                reasons.setdefault(later, f"It waits for step {number}, which is not in the preview.")
        return reasons

    @property
    def could_run_more(self) -> bool:
        """Whether the policy now lets a preview run a step that this one did not try."""
        return bool(self.results.remaining - self.not_tried.keys())

    def staleness(self, *, match_again: bool = True) -> Cause | None:
        """Why the preview's changes may no longer be applied, apart from findings that block."""
        if self._scope.policy_file.error:
            return None  # it allows no file, so none can be looked at; its finding blocks approval
        if moved := self.results.moved(match_again=match_again):
            return Cause(trigger="files", files=moved)
        for number in self.results.changes_by_step:
            if (reason := self._reason_against(number)) in (PAUSED, AWAITS_GROUP):
                needed = "a confirmation" if reason == PAUSED else "the approval of a group"
                return Cause(trigger="policy", detail=f"Step {number} was previewed, and now needs {needed}.")
        return None

    def refusal(self, overridden: Collection[Finding]) -> Cause | None:
        """Why the approved preview must not be applied now, if it must not."""
        if blocking := next((each for each in self.report.all if each.blocks and each not in overridden), None):
            if not (cause := self.staleness()):
                return Cause(trigger="policy", detail=blocking.with_step)
            return cause
        approved = approved_by_groups(self.row.version)
        previewed = (each for each in self.report.all if each.step in self.results.changes_by_step)
        if unapproved := next((each for each in previewed if each.group and not approved.covers(each)), None):
            return Cause(trigger="policy", detail=unapproved.with_step)
        return self._history.staleness() or self.staleness(match_again=False)

    def files_relied_on(self) -> dict[str, str]:
        """The fingerprint in the real workspace of each file that the preview named or changed."""
        found: dict[str, str] = {}
        for row in filter(has_run_here, self.rows):
            assert row.attempt is not None
            # The first step to meet a file met it as it is in the real workspace.
            before = {change.path: fingerprint(change.before) for change in self.changes_of(row.number).items}
            found = (row.attempt.file_hashes.value if row.attempt.file_hashes else {}) | before | found
        # A version can inherit an older fingerprint than the file had when the preview changed it. The diff shows the
        # newer file, so the older one counts only if some other step has read it.
        changed = set(self.changes.paths) - self._history.files_read
        for call in PlannedCall.all_planned(self._plan.steps, self._scope):
            changed -= set(call.files(Access.READ)).difference(self.changes_of(call.step.id).paths)
        return self._history.unseen_files() | found | self._history.baseline | {path: found[path] for path in changed}


class HiddenPreview(PreviewState):
    """A preview as its requester sees it before approval: how far it has come, and nothing that it has read."""

    def __init__(self, run: Run, row: Preview, run_history: RunHistory) -> None:
        super().__init__(run, row, run_history, with_outputs=False)
        self._plan = run.plan

    @cached_property
    def rows(self) -> list[Step]:
        progress = self.row.steps.order_by("number").values("number", "status", "finished_at")
        return [Step(**each) for each in progress]

    @cached_property
    def results(self) -> PreviewResults:
        remaining = frozenset(row.number for row in self.rows if row.status == StepStatus.PENDING)
        return PreviewResults(self._plan, self._scope, {}, {}, {}, remaining)

    @cached_property
    def report(self) -> Report:
        return self._history.report

    @cached_property
    def not_tried(self) -> dict[int, str]:
        return {}

    @property
    def could_run_more(self) -> bool:
        return False

    def staleness(self, *, match_again: bool = True) -> Cause | None:
        return None


def failure_in(preview: Preview) -> Cause:
    failed = list(preview.steps.filter(status=StepStatus.FAILED).select_related("error").order_by("place", "number"))
    detail = " ".join(f"Step {row.number} failed. {row.error.value if row.error else ''}" for row in failed)
    return Cause(trigger="preview", steps=tuple(row.number for row in failed), detail=detail)
