"""What a run has done so far, and whether files, tools and the policy still fit the rest of its plan."""

from collections import Counter

from django.utils.functional import cached_property  # Python 3.11's own holds one lock for all instances

from runs.engine.checks.drift import Drift, FileChange, StepProgress, find_drift
from runs.engine.checks.findings import Code, Finding, GroupApprovals, Report
from runs.engine.checks.plan import check_plan
from runs.engine.checks.planned import PlannedCall
from runs.engine.checks.tools import changed_tools
from runs.engine.mcp.listed_tools import ListedTool
from runs.engine.plans import schema
from runs.engine.plans.diff import PlanDiff
from runs.engine.plans.graph import Graph
from runs.engine.plans.history import EffectOutcome, History, PastEffect
from runs.engine.plans.schema import Plan
from runs.engine.plans.status import FINISHED, UNSETTLED, StepStatus
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.models import Approval, Attempt, Cause, EventKind, Origin, Preview, Run, Step, Version
from runs.models.payloads import StepData, VersionData
from runs.state.events import entries, events_of, last_started_version, latest
from runs.state.items import item_rows

BY_POLICY = {
    *(Code.POLICY_ERROR, Code.TOO_MANY_STEPS, Code.TOOL_NOT_ALLOWED, Code.PATH_DENIED, Code.RULE, Code.OVER_BUDGET),
    *(Code.HOST_DENIED, Code.TOO_MANY_ITEMS),
    Code.INVALID_ARGUMENT,  # such as a source that is no longer listed
}


def cause_of(version: Version) -> Cause | None:
    cause = Cause.model_validate(version.cause.value) if version.cause else None
    if cause and not version.sight.sees_cause(version.number):
        return Cause(trigger=cause.trigger, steps=cause.steps)
    return cause


def diff_of(version: Version | None) -> PlanDiff:
    """The version's changes from the one before, with those that undo a person's edit marked."""
    if version and version.diff and version.sight.sees_diff(version.number):
        return PlanDiff.model_validate(version.diff.value)
    return PlanDiff()


def overrides_of(version: Version) -> set[Finding]:
    return {finding for approval in Approval.objects.of_version(version.pk) for finding in approval.overridden_findings}


def approved_by_groups(version: Version) -> GroupApprovals:
    """For a version that has started. The approval that started it was checked against the findings that it keeps."""
    last = version.approvals.select_related("findings").order_by("created_at", "pk").last()
    return GroupApprovals.of(map(Finding.model_validate, last.findings.value if last else ()))


def verbatim_steps(run: Run, preview: Preview | None = None) -> set[int]:
    """The steps whose output holds text such as `[secret]` that is its own, and hides nothing."""
    ended = events_of(run, EventKind.STEP_SUCCEEDED).filter(body__contains='"verbatim":true')
    named = (event.payload(StepData) for event in ended)
    return {each.step for each in named if not each.item and each.preview == (preview and preview.number)}


class RunHistory:
    """What a run that has a plan has done so far. Each part is loaded when it is first asked for."""

    def __init__(self, run: Run, scope: Scope) -> None:
        assert run.version is not None
        self._run, self._version, self._plan = run, run.version, run.plan
        self.scope = scope.for_run(execute=run.execute)

    @cached_property
    def _rows(self) -> list[Step]:
        return list(self._run.steps.with_attempts())

    @cached_property
    def _items(self) -> list[Step]:
        return list(item_rows(self._run).with_attempts()) if any(row.attempt for row in self._rows) else []

    @cached_property
    def baseline(self) -> dict[str, str]:
        """The fingerprint that each file should have: as the version recorded it, or as the run has since left it."""
        files = dict(self._version.files.value)
        for approval in entries(events_of(self._run, EventKind.PLAN_APPROVED), only=["files"]):
            if approval.payload(VersionData).version == self._version.number:
                files = (approval.data.get("files") or {}) | files
        attempts = Attempt.objects.filter(step__run=self._run, version=self._version.number).exclude(file_hashes=None)
        for attempt in attempts.select_related("file_hashes").order_by("started_at", "pk") if self._rows else ():
            hashes = attempt.file_hashes.value if attempt.file_hashes else {}
            files = files | hashes if attempt.side_effect else hashes | files
        return files

    @property
    def files_read(self) -> set[str]:
        """The files that steps have read without the plan naming them."""
        return {path for row in self._rows for path in _progress_of(row).reads}

    def unseen_files(self) -> dict[str, str]:
        """The fingerprints of the files that the policy denied when the version was made, and allows now."""
        calls = PlannedCall.all_planned(self._plan.by_id.values(), self.scope)
        paths = {path for call in calls for path in call.files(Access.READ, Access.WRITE)} - self.baseline.keys()
        return {path: self.scope.workspace.state(path) for path in sorted(paths)}

    def history(self, *, for_next_version: bool = False) -> History:
        """What the check of a plan must know of the run's finished steps and their side effects.

        Equal side effects within one approved version were intended, so only those of earlier versions are listed,
        unless the history is `for_next_version`.
        """
        steps = self._plan.by_id
        finished = [row for row in self._rows if row.status in FINISHED and row.number in steps]
        earlier = [
            row
            for row in (*self._rows, *self._items)
            if row.number not in steps
            or (row.finished_at and (for_next_version or row.finished_at <= self._version.created_at))
        ]
        return History(
            finished={row.number: steps[row.number] for row in finished},
            skipped=frozenset(row.number for row in finished if row.status == StepStatus.SKIPPED),
            failed={
                r.number: steps[r.number] for r in self._rows if r.status == StepStatus.FAILED and r.number in steps
            },
            retired=frozenset(r.number for r in self._rows if r.number not in steps and (r.attempt or r.finished_at)),
            started={r.number: r.attempt.tool for r in self._rows if r.attempt and r.attempt.started_at},
            silent=frozenset(r.number for r in finished if r.status == StepStatus.SUCCEEDED and not r.output_id),
            effects=tuple(effect for row in earlier for effect in self._effects(row)),
            files=self._files_of(finished) if for_next_version else {},
            next_id=self.next_id() if for_next_version else 1,
        )

    def next_id(self) -> int:
        """An id for a new step. No version has used it, so versions can be compared step by step."""
        versions = self._run.versions.select_related("source")
        return max((number for version in versions for number in version.plan.by_id), default=0) + 1

    def _planned(self, number: int, plan: Plan | None = None) -> PlannedCall | None:
        step = (plan or self._plan).by_id.get(number)
        return PlannedCall.planned(step, self.scope) if step and step.tool in self.scope.catalog else None

    def _effect_outcome(self, row: Step) -> EffectOutcome | None:
        """What became of the step's side effect, or None if it has certainly changed nothing."""
        if row.status == StepStatus.SKIPPED:
            return EffectOutcome.SKIPPED
        attempt = row.attempt
        # A failed step has an output if it ran and then missed its `expect`, or is a command that changed nothing.
        has_acted = row.output_id is not None and not (attempt and attempt.on_draft and not attempt.changes_id)
        if row.status == StepStatus.SUCCEEDED or has_acted:
            return EffectOutcome.DONE
        if attempt is None or not attempt.side_effect:
            return None
        # A built-in file tool that fails has changed nothing. A remote server that fails may have.
        tool = self.scope.catalog.get(attempt.tool)
        is_remote = tool is None or isinstance(tool, ListedTool) or tool.uses_network({}, self.scope.policy)
        if is_remote and row.attempts.filter(started_at__isnull=False).exists():
            return EffectOutcome.IN_DOUBT
        return EffectOutcome.IN_DOUBT if row.number in self._once_unknown else None

    @cached_property
    def _once_unknown(self) -> set[int]:
        """The steps whose outcome a person had to settle."""
        return {event.payload(StepData).step for event in events_of(self._run, EventKind.STEP_UNKNOWN)}

    @cached_property
    def _finished(self) -> set[int]:
        return {row.number for row in self._rows if row.status in FINISHED}

    def _effects(self, row: Step) -> list[PastEffect]:
        if (outcome := self._effect_outcome(row)) is None:
            return []
        calls = [(row.attempt.tool, row.attempt.resolved.args)] if row.attempt and row.attempt.side_effect else []
        if row.item:
            is_kept = row.status in FINISHED and row.number not in self._finished
            return [PastEffect(row.number, tool, args, outcome, is_item=True, is_kept=is_kept) for tool, args in calls]
        if row.attempt and (items := row.attempt.resolved.items) is not None:
            # A loop does nothing by itself. If it was settled as a whole, that holds for all the items that it listed.
            is_settled = row.attempt.side_effect and (row.status == StepStatus.SKIPPED or not row.attempt.on_draft)
            return [PastEffect(row.number, row.attempt.tool, item.args, outcome) for item in items if is_settled]
        plan = self._plan
        if row.attempt and row.attempt.side_effect and row.number not in plan.by_id:
            plan = self._run.versions.get(number=row.attempt.version).plan
        if (planned := self._planned(row.number, plan)) and planned.tool.side_effect:
            calls.append((planned.tool.name, planned.args))
        return [PastEffect(row.number, tool, args, outcome) for tool, args in calls]

    def _files_of(self, rows: list[Step]) -> dict[str, str]:
        calls = filter(None, (self._planned(row.number) for row in rows))
        # Files count even if the policy denies them now, because it may be loosened again.
        named = {verdict.path for call in calls for touch, verdict in call.paths if touch.access is Access.READ}
        named.update(path for row in rows for path in _progress_of(row).reads)
        # A write whose diff was shown keeps its old fingerprint, so that it still asks if its file changed before the
        # new version.
        remaining = filter(None, map(self._planned, self._plan.by_id.keys() - {row.number for row in rows}))
        named.update(path for call in remaining if not call.unresolved for path in call.files(Access.WRITE))
        return {path: state for path, state in self.baseline.items() if path in named}

    @cached_property
    def drift(self) -> Drift:
        drifted = self._run.versions.filter(origin=Origin.DRIFT).select_related("cause")
        causes = map(cause_of, drifted if self._version.number > 1 else ())
        stops = Counter(change.path for cause in causes if cause for change in cause.files)
        progress = {row.number: _progress_of(row) for row in self._rows}
        return find_drift(self._plan, self.scope, self.baseline, progress, stops)

    @cached_property
    def report(self) -> Report:
        """The findings about the remaining steps now, and about the file changes that caused this version."""
        checked = check_plan(self._plan, self.scope, self.history())
        changes = () if self.scope.policy_file.error else (*self.drift.changes, *self._reported())
        return Report.of([*checked.all, *(change.finding for change in changes)])

    def _reported(self) -> list[FileChange]:
        """The file changes to show. One that a finished step read before stays until a version is approved."""
        cause = cause_of(self._version)
        changes = list(cause.files if cause else ())
        if not self._rows:
            return changes
        between = self._run.versions.filter(number__gt=last_started_version(self._run), number__lt=self._version.number)
        finished = self._finished
        for earlier in filter(None, map(cause_of, between.select_related("cause").order_by("number"))):
            for change in earlier.files:
                readers = finished.intersection(self._plan.by_id, [change.read_by])
                if resting := set(Graph(self._plan).after(readers)) - finished:
                    changes.append(change.model_copy(update={"step": min(resting)}))
        return changes

    def outdated_reads(self) -> set[int]:
        """The finished steps that read a file which has changed since, and those that only worked on their outputs."""
        changed = {change.path for change in self._reported()}
        done = {row.number: row for row in self._rows if changed and row.status == StepStatus.SUCCEEDED}
        reads = {
            number: {*call.files(Access.READ), *_progress_of(done[number]).reads}
            for number in done
            if (call := self._planned(number)) and call.tool.contained and not call.tool.side_effect
        }
        outdated = {number for number, paths in reads.items() if paths & changed}
        return outdated.union(Graph(self._plan).after(outdated)).intersection(reads)

    @property
    def _remaining_steps(self) -> list[schema.Step]:
        waiting = {row.number for row in self._rows if row.status in (StepStatus.PENDING, StepStatus.WAITING)}
        return [step for step in self._plan.steps if step.id in waiting]

    @cached_property
    def approved_tools(self) -> dict[str, str]:
        """The fingerprints of the plan's MCP tools when it was last set running."""
        started = latest(self._run, EventKind.RUN_STARTED)
        return (started and started.data.get("tools")) or {}

    def staleness(self) -> Cause | None:
        """Why the run must go back to review before another step starts, if it must."""
        if changed := changed_tools(self._remaining_steps, self.scope, self.approved_tools):
            return Cause(trigger="tools", detail=changed, files=self.drift.changes)
        if not self._version.approvals.filter(policy_hash=self.scope.policy_file.hash).exists():
            allowed = overrides_of(self._version)
            under_way = {row.number for row in self._rows if row.status in UNSETTLED}
            for each in self.report.all:
                if each.blocks and each.code in BY_POLICY and each not in allowed and each.step not in under_way:
                    return Cause(trigger="policy", detail=each.with_step, files=self.drift.changes)
        return Cause(trigger="files", files=self.drift.changes) if self.drift.needs_approval else None


def _progress_of(row: Step) -> StepProgress:
    attempt = row.attempt
    if attempt is None:
        return StepProgress(StepStatus(row.status))
    reads = attempt.file_hashes.value if attempt.file_hashes and not attempt.side_effect else ()
    was_shown = bool(attempt.resolved.reasons) and not attempt.is_withdrawn
    return StepProgress(
        StepStatus(row.status), reads, attempt.resolved.files if was_shown or row.status in UNSETTLED else ()
    )
