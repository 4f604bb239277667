"""What a run's page says about its preview, and about the files that the run changes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

from django.urls import reverse

from runs.access import Rights
from runs.engine.checks.findings import Finding
from runs.engine.checks.planned import PlannedCall
from runs.engine.checks.previews import is_contained
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.changed_files import file_changes
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.toolkit.paths import Access
from runs.engine.values import JsonObject, as_text
from runs.models import PreviewStatus, RunOutcome, RunStatus
from runs.state.alternatives import alternative_of_preview, fails_check
from runs.state.comments import comments_of, digest_of
from runs.state.history import cause_of
from runs.state.outcomes import cuts_in_preview
from runs.state.previews import PreviewState
from runs.state.run_state import RunState
from runs.state.step_state import StepState
from runs.web.presenters.allowing import Offers
from runs.web.presenters.files import FileList, Remarks, file_list, key_of
from runs.web.presenters.flags import Flag
from runs.web.presenters.outputs import terminal_of

_AT_A_FILE = "changes."
_LONGEST_NAMED_COMMAND = 40


def under_review(state: RunState) -> PreviewState | None:
    """The preview that is being made, mended or decided on. After an approval the run's own steps take its place."""
    preview = state.preview
    if preview is None or state.workspace_notice:
        return None
    is_unfinished = preview.row.status in (PreviewStatus.RUNNING, PreviewStatus.FAILED)
    return preview if state.in_review or (state.run.status == RunStatus.PLANNING and is_unfinished) else None


def is_worth_previewing(state: RunState) -> bool:
    """Whether a preview would try anything. People steer a tree search and approve its cost, so that is not tried."""
    calls = [call for number, call in state.planned.items() if state.step(number).status is StepStatus.PENDING]
    is_allowed = state.run.execute and state.scope.policy.preview != "off" and not state.scope.policy_file.error
    return is_allowed and any(map(is_contained, calls)) and not any(call.tool.thinks for call in calls)


def is_irreversible(call: PlannedCall) -> bool:
    return call.tool.side_effect and not call.tool.contained


def path_of(finding: Finding) -> str | None:
    """The changed file at which a finding stands, if it is about one."""
    return finding.field.removeprefix(_AT_A_FILE) if finding.field.startswith(_AT_A_FILE) else None


@dataclass(frozen=True)
class PreviewedStep:
    """One step in a preview."""

    state: StepState
    is_not_tried: bool
    not_tried: str  # why
    file_count: int
    changed_after: list[str]  # for a command: what later steps changed
    is_last_command: bool


def previewed_steps(state: RunState) -> dict[int, PreviewedStep]:
    """By step, for those that the run itself has not finished."""
    if (preview := under_review(state)) is None:
        return {}
    commands, is_ready = commands_in(state, preview), preview.row.status == PreviewStatus.READY
    return {
        number: PreviewedStep(
            preview.step(number),
            number in preview.not_tried or (is_ready and number in preview.results.remaining),
            preview.not_tried.get(number, ""),
            len(file_changes(preview.changes_of(number))),
            preview.changed_after(number) if number in commands else [],
            is_ready and [number] == commands[-1:],
        )
        for number in state.plan.by_id
        if state.step(number).status is StepStatus.PENDING
    }


def commands_in(state: RunState, preview: PreviewState) -> list[int]:
    """The commands that the preview has run to their end, in that order."""
    ran = [number for number in preview.results.changes_by_step if number in state.planned]
    return [number for number in ran if state.planned[number].tool.changes_unseen]


def previewed_files(state: RunState, rights: Rights, page: int | None = None) -> FileList | None:
    """The preview's changes, until they are applied. None if the plan has no step that could change a file."""
    preview = under_review(state) or (state.preview if state.run.has_ended and not state.changes.items else None)
    if preview is None or not rights.see_all or not (preview.changes.items or _may_change_files(state, preview)):
        return None
    remarks = _remarks(state, rights, preview.results.changes_by_step, _blocked_by_name(state, preview))
    comments = [each for of_step in comments_of(state.run, with_lines=rights.see_all).values() for each in of_step]
    remarks = replace(remarks, comments=comments, can_comment=may_comment_on_lines(state, rights))
    return file_list(state.run, preview.changes, state.scope, _url(state), remarks, page=page)


def may_comment_on_lines(state: RunState, rights: Rights) -> bool:
    return rights.edit and rights.see_all and state.in_review


def applied_files(state: RunState, rights: Rights, page: int | None = None) -> FileList | None:
    if not state.changes.items:
        return None
    steps = {step.id: state.step(step.id) for step in (*state.replaced, *state.plan.steps)}
    by_step = {n: step.changes for n, step in steps.items() if step.changes and step.has_output}
    remarks = _remarks(state, rights, by_step, set())
    return file_list(state.run, state.changes, state.scope, _url(state), remarks, page=page, prefix="applied-")


def waiting_files(state: RunState, number: int, page: int | None = None) -> FileList | None:
    """What a command has changed on its draft, while it waits for a person to let that into the workspace."""
    step = state.step(number)
    if step.status is not StepStatus.WAITING or not (step.changes and step.changes.items):
        return None
    url = reverse("step_files", args=[state.run.pk, number])
    return file_list(state.run, step.changes, state.scope, url, page=page, prefix=f"step-{number}-")


def _url(state: RunState) -> str:
    return reverse("run_files", args=[state.run.pk])


def _may_change_files(state: RunState, preview: PreviewState) -> bool:
    """Whether to keep a place for the diff while the preview runs, so that the page does not jump."""
    writes = any(call.tool.side_effect and call.tool.contained for call in state.planned.values())
    return writes and preview.status is PreviewStatus.RUNNING


def blocking_findings(state: RunState) -> list[Finding]:
    return [each for each in state.report.findings if each.blocks and each not in state.overridden]


def _blocked_by_name(state: RunState, preview: PreviewState) -> set[str]:
    fields = {(each.step, each.field) for each in blocking_findings(state)}
    return {
        verdict.path
        for number, call in (preview.results.calls.items() if fields else ())
        for use, verdict in call.paths
        if use.access is Access.WRITE and (number, f"args.{use.argument}") in fields
    }


def _remarks(state: RunState, rights: Rights, by_step: Mapping[int, ChangeSet], blocked: set[str]) -> Remarks:
    steps, flags, offers = defaultdict(list), defaultdict(list), Offers(state, rights)
    for number, changes in by_step.items():
        for changed in changes.paths:
            steps[changed].append(number)
    for finding in state.report.findings:
        if path := path_of(finding):
            flags[path].append(Flag(finding, offer=offers.beside(finding), is_overridden=finding in state.overridden))
    blocked = blocked | {path for finding in blocking_findings(state) if (path := path_of(finding))}
    return Remarks(dict(steps), dict(flags), frozenset(blocked))


def file_count(state: RunState) -> int:
    preview = under_review(state)
    return len(file_changes(ChangeSet.combined([state.changes, *([preview.changes] if preview else [])])))


def summary(state: RunState, rights: Rights, files: FileList | None) -> JsonObject:
    """The note above the steps. It also tells static/seen.js which preview the page shows."""
    run, preview = state.run, under_review(state)
    if run.awaits_start:
        return {"awaits_start": True}
    if preview is None:
        return {
            "run": run.pk,
            "applied": len(file_changes(state.changes)),
            "is_done": run.outcome == RunOutcome.DONE,
        }
    tried = {number: preview.step(number) for number in state.plan.by_id if not state.step(number).has_output}
    is_ready = state.in_review and preview.status is PreviewStatus.READY
    return {
        "run": run.pk,
        "status": preview.status.value,
        "hash": preview.hash if is_ready else None,
        "diff_hash": preview.hash if rights.see_all and state.in_review else None,
        "version": preview.row.version.number,
        "is_hidden": not rights.see_all,
        "has_run": bool(state.changes.items) or any(state.step(number).attempt for number in state.plan.by_id),
        "is_mending": run.needs_planner,
        "has_worker": run.has_worker,
        "files": files,
        "done": [number for number, step in tried.items() if step.status is StepStatus.SUCCEEDED],
        "running": [number for number, step in tried.items() if step.status is StepStatus.RUNNING],
        "failed": [number for number, step in tried.items() if step.status is StepStatus.FAILED],
        "not_tried": sorted(preview.not_tried),
        "cuts": cuts_in_preview(run, preview.row) if is_ready and rights.see_all else [],
        "could_run_more": is_ready and preview.could_run_more,
        "is_blocked": bool(blocking_findings(state)),
        "moved": preview.staleness(match_again=False) if preview.status is PreviewStatus.STALE else None,
        "mends": _mends(state),
        "fails_check": fails_check(alternative_of_preview(run)),
        **_about_commands(state, preview),
    }


def _about_commands(state: RunState, preview: PreviewState) -> JsonObject:
    """A command is said to have passed only if it exited with 0, and on the files as they would be applied."""
    ended = {number: terminal_of(preview.step(number).output) for number in commands_in(state, preview)}
    outdated = [number for number in ended if preview.changed_after(number)]
    passed = [n for n, terminal in ended.items() if terminal and terminal.exit_code == 0 and n not in outdated]
    resolved = preview.step(passed[0]).resolved if len(passed) == 1 else None
    command = as_text(resolved.args.get("command", "")) if resolved else ""
    return {
        "passed": passed,
        "command": command if len(command) <= _LONGEST_NAMED_COMMAND else "",
        "outdated": outdated,
        "not_zero": [number for number, terminal in ended.items() if terminal and terminal.exit_code],
    }


def _mends(state: RunState) -> list[tuple[int, str]]:
    """The planner's tries since a person last asked, each as its version and what had gone wrong before it."""
    newest = state.run.versions.select_related("cause").order_by("-number")[: state.run.mends]
    return [(each.number, cause.headline) for each in newest if (cause := cause_of(each))][::-1]


def differences(earlier: ChangeSet, later: ChangeSet) -> JsonObject:
    """How the files of two previews differ. Each is named by its path and its key."""
    was, now = ({change.path: digest_of(change) for change in file_changes(each)} for each in (earlier, later))
    return {
        "new": [(path, key_of(path)) for path in now if path not in was],
        "different": [(path, key_of(path)) for path in now if was.get(path, now[path]) != now[path]],
        "gone": [path for path in was if path not in now],
    }
