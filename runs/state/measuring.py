"""What an alternative's previews have shown, for its ranking and for its mend."""

import hashlib
from dataclasses import replace

from runs import projects
from runs.engine.planners.alternatives import Tried
from runs.engine.planners.ranking import Measure, Verdict, changed_tests
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.changed_files import FileChange, file_changes
from runs.models import Alternative, PreviewStatus, Run
from runs.state.alternatives import check_of, spend_on
from runs.state.briefs import preview_result
from runs.state.changed_files import changed_files
from runs.state.outcomes import cuts_in_preview
from runs.state.previews import PreviewState

_EMPTY = hashlib.sha256().hexdigest()


def measure(run: Run, row: Alternative, check: str) -> Measure:
    assert row.preview is not None
    scope = projects.scope_of(run).with_paths_cached()
    preview, spend = PreviewState.of(run, row.preview, scope), spend_on(run, row)
    diffs = [each.diff for each in changed_files(run, preview.changes, scope)]
    overwritten = {each.path for each in file_changes(preview.changes) if _loses_content(each)}
    cuts = cuts_in_preview(run.with_version(row.preview.version), row.preview)
    has_passed = row.preview.status == PreviewStatus.READY
    remaining = (call for number, call in preview.results.calls.items() if number in preview.results.remaining)
    writing = (call.step.id for call in remaining if call.tool.side_effect and call.tool.contained)
    return Measure(
        findings=tuple(preview.report.findings),
        preview_passed=has_passed,
        check_passed=check_of(row).status is StepStatus.SUCCEEDED if check else None,
        left_out=len(row.preview.version.plan.left_out),
        cuts=tuple(gap.text for gap in cuts),
        not_tried=tuple(writing) if has_passed and not preview.report.blocked else (),
        changed_tests=changed_tests(preview.changes, check),
        files=len(diffs),
        added=sum(diff.added for diff in diffs),
        removed=sum(diff.removed for diff in diffs),
        size=sum(max(diff.added + diff.removed, 1) for diff in diffs),
        without_diff=sum(diff.path in overwritten and not diff.lines for diff in diffs),
        cost_usd=spend.cost_usd,
        tokens=spend.tokens,
    )


def _loses_content(change: FileChange) -> bool:
    kept = (_EMPTY, change.after and change.after.hash)
    return change.before is not None and change.before.hash not in kept


def as_tried(run: Run, row: Alternative) -> Tried:
    if (measured := row.measure) is None or row.preview is None:
        return Tried(row.number)
    tried = Tried(row.number, row.preview.version.plan, measured.verdict)
    if measured.verdict is not Verdict.FAILED:
        return tried
    check, scope = check_of(row), projects.scope_of(run)
    if measured.preview_passed and check.status is not StepStatus.FAILED:
        return Tried(row.number)  # the policy has kept the check from running, and no plan can mend that
    return replace(tried, preview=preview_result(run, row.preview, scope), check_error=check.error or "")
