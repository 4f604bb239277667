"""What a run's page says about the run as a whole. Each function gives one partial's context."""

from collections.abc import Iterable

from runs.access import Rights, why_not_confirm
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.status import StepStatus
from runs.engine.policy.groups import named
from runs.engine.policy.schema import Effect
from runs.engine.text import repair
from runs.engine.toolkit.changed_files import file_changes
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.toolkit.paths import Access
from runs.engine.values import JsonObject
from runs.models import PreviewStatus, RunStatus
from runs.state.groups import approvers_in
from runs.state.removals import RemovedStep, last_removal
from runs.state.run_state import RunState, title_of
from runs.state.seen import standing
from runs.state.threads import followed_by_reader
from runs.web.presenters import previews
from runs.web.presenters.conversation import can_follow_up
from runs.web.presenters.recurring import run_origin


def heading(state: RunState, rights: Rights) -> JsonObject:
    run, task = state.run, state.run.task.value
    title = title_of(run)
    return {
        "run": run.pk,
        "title": title,
        "project": run.project,
        "whole_task": task if title != task else "",
        "status": RunStatus(run.status),
        "outcome": run.outcome,
        "missing": state.missing,
        "requester": run.requester.username,
        "created_at": run.created_at,
        "copy_of": state.copy_of,
        "origin": run_origin(state),
        "can_save": rights.edit and run.has_ended and state.can_be_saved and not run.saved_version_id,
        "reverts": run.reverts_id,
        "expires_at": run.expires_at,
        "version": run.version.number if run.version else None,
        "approval": state.approval,
        "overrides": state.overrides_to_review,
        "awaited": _awaited_groups(state),
        "is_paused": run.is_paused,
        "is_held": run.status == RunStatus.RUNNING and bool(state.held),
        "is_previewing": run.is_previewing,
        "awaits_start": run.awaits_start,
        "has_question": bool(run.open_question),
        "follows": followed_by_reader(run),
        "workspace_notice": state.workspace_notice,
        "hidden_notice": state.hidden_notice,
        "content_removed": state.content_removed,
        "can_follow_up": can_follow_up(state, rights),
        "can_run_again": rights.edit
        and run.has_ended
        and state.has_whole_plan
        and not (run.reverts_id or run.is_external),
        "is_external": run.is_external,
        "replans": run.replans,
        "max_replans": max(state.scope.policy.max_replans, run.replans),
    }


def _awaited_groups(state: RunState) -> JsonObject | None:
    missing = state.missing_approvals
    if not missing.groups or state.workspace_notice:
        return None
    people = approvers_in(missing.groups, state.run, state.scope.policy)
    return {"missing": missing, "people": list(people.items())}


def _having(state: RunState, *statuses: StepStatus) -> list[int]:
    return [step for step in state.plan.by_id if state.step(step).status in statuses]


def tally(state: RunState, rights: Rights) -> JsonObject:
    blocking = previews.blocking_findings(state)
    effects = [call for call in state.planned.values() if call.tool.side_effect]
    return {
        "run": state.run.pk,
        "has_plan": state.run.version is not None,
        "count": len(state.plan.steps),
        "effects": len(effects),
        "only_files": all(call.tool.contained and not call.tool.changes_unseen for call in effects),
        "blocked": len({finding.step for finding in blocking} - {None}),
        "done": len(_having(state, StepStatus.SUCCEEDED)),
        "skipped": len(_having(state, StepStatus.SKIPPED)),
        "findings": [finding for finding in state.report.findings if finding.step is None],
        "can_edit": state.is_editable and rights.edit,
        "is_revert": state.run.reverts_id is not None,
        "leaves_out": bool(state.plan.left_out),
        "editing_bars": rights.decide and not rights.is_own_work and not state.scope.policy.self_approval,
    }


def _can_edit_steps(state: RunState, rights: Rights) -> bool:
    return state.is_editable and rights.edit and state.run.reverts_id is None


def left_out(state: RunState, rights: Rights) -> JsonObject:
    """Once the run is partly done, the heading lists this with all else that is missing."""
    sentences = () if state.run.outcome else state.plan.left_out
    return {"run": state.run.pk, "sentences": sentences, "can_edit": _can_edit_steps(state, rights)}


def removed_step(state: RunState, rights: Rights) -> RemovedStep | None:
    """The step that was just removed, if it can be put back. One that has run cannot."""
    removed = last_removal(state.run) if _can_edit_steps(state, rights) else None
    if removed and state.run_history.history(for_next_version=True).contradiction(removed.before):
        return None
    return removed


def _names_its_changes(call: PlannedCall) -> bool:
    return bool(call.paths) and call.file_glob is None and not call.tool.changes_unseen


def _has_kept_changes(state: RunState, call: PlannedCall) -> bool:
    """A command that changed nothing has no change set. A file step with none ran under version 0.1.0."""
    step = state.step(call.step.id)
    is_kept = (step.changes is not None or call.tool.changes_unseen) and not state.content_removed
    return step.status is StepStatus.SUCCEEDED and is_kept


def _changes(state: RunState) -> JsonObject:
    """What the steps have changed, in the run or in its ready preview, and what the other steps say they will."""
    preview = previews.under_review(state)
    previewed = preview.results.changes_by_step if preview and preview.status is PreviewStatus.READY else {}
    unknown = [call for n, call in state.planned.items() if n not in previewed and not _has_kept_changes(state, call)]
    changed = ChangeSet.combined([state.changes, *previewed.values()]).paths
    return {
        "writes": sorted({*changed, *_named(unknown, Access.WRITE)}),
        "other_effects": [call.step.id for call in unknown if call.tool.side_effect and not _names_its_changes(call)],
    }


def _named(calls: Iterable[PlannedCall], access: Access) -> list[str]:
    paths = [(use, verdict) for call in calls for use, verdict in call.paths if use.access is access]
    return sorted({use.path if verdict.refusal == "outside" else verdict.path for use, verdict in paths})


def targets(state: RunState) -> JsonObject:
    calls = state.planned.values()
    gone = [(s, state.step(s.id)) for s in state.replaced if state.scope.has_side_effect(s.tool)]
    gone = [(step, now) for step, now in gone if now.has_output]
    return {
        "is_whole": state.has_whole_plan or not (state.content_removed or state.run.is_plan_hidden),
        "reads": _named(calls, Access.READ),
        "folders": ["the workspace" if folder == "." else folder + "/" for folder in _named(calls, Access.LIST)],
        **_changes(state),
        "hosts": sorted({host for call in calls for _, host in call.hosts}),
        "open_hosts": [call.step.id for call in calls if call.uses_network and not call.hosts],
        "roaming": [call.step.id for call in calls if call.tool.nested_tools(call.known)],
        "earlier_effects": [(step.id, list(now.resolved.files) or [step.tool]) for step, now in gone if now.resolved],
        "has_model": state.scope.has_model,
        "runs_elsewhere": not state.run.execute,
        "has_own_folder": state.run.has_own_folder,
        "workspace": repair(str(state.run.workspace)),
        "spend": state.spend,
        "policy": state.scope.policy,
    }


def decision_bar(state: RunState, rights: Rights) -> JsonObject:
    run = state.run
    bar: JsonObject = {"run": run.pk, "status": run.status, "has_ended": run.has_ended, "rights": rights}
    bar |= {"standing": standing(run), "is_editable": state.is_editable, "is_external": run.is_external}
    bar["has_worker"] = run.has_worker
    if state.workspace_notice:
        return bar | {"waits_for_workspace": True, "in_review": state.in_review}
    if run.awaits_start:
        return bar | {"awaits_start": True}
    if run.open_question:
        return bar | {"has_question": True}
    if not state.in_review or run.version is None:
        bar["is_previewing"] = run.is_previewing
        running = _having(state, StepStatus.RUNNING)
        asking = _having(state, StepStatus.WAITING, StepStatus.UNKNOWN)
        waiting = map(state.step, _having(state, StepStatus.WAITING))
        bar["waiting"] = sum(not why_not_confirm(rights.groups, step.awaited_groups) for step in waiting)
        bar["held"] = state.held
        bar["is_paused"] = run.is_paused
        bar["can_revise"] = state.is_editable and rights.decide and not run.reverts_id
        return bar | {"asking": asking, "running": running, "is_queued": not run.has_worker and not running}
    denied = state.report.having(Effect.DENY)
    unlisted = [finding for finding in state.report.having(Effect.OVERRIDE) if finding not in state.overridden]
    preview = previews.under_review(state)
    is_ready = preview is not None and preview.status is PreviewStatus.READY
    to_run = _having(state, StepStatus.PENDING)
    to_run = [n for n in to_run if n in preview.results.remaining] if preview and is_ready else to_run
    missing = state.missing_approvals
    is_for_others = not missing.is_lessened_by(rights.groups)
    return bar | {
        "version": run.version.number,
        "preview": preview.status.value if preview else None,
        "can_preview": rights.preview and previews.is_worth_previewing(state),
        "could_run_more": preview is not None and is_ready and preview.could_run_more,
        "changes": len(file_changes(preview.changes)) if preview and is_ready else 0,
        "to_run": to_run,
        "left_out": len(state.plan.left_out),
        "cannot_approve": bool(denied or unlisted or rights.barred or is_for_others),
        "only_from": named(missing.groups) if is_for_others else "",
        "denied": sorted({finding.step for finding in denied if finding.step is not None}),
        "plan_fault": next((finding.code for finding in denied if finding.step is None), None),
        "unlisted": sorted({finding.step for finding in unlisted if finding.step is not None}),
        "pauses": sorted({finding.step for finding in state.report.having(Effect.CONFIRM) if finding.step is not None}),
        "effects": [n for n in to_run if state.scope.has_side_effect(state.plan.by_id[n].tool)],
        "networked": [n for n in to_run if n in state.planned and state.planned[n].uses_network],
        "irreversible": [n for n in to_run if n in state.planned and previews.is_irreversible(state.planned[n])],
        "after_yours": missing.after(rights.groups),
        "execute": run.execute,
        "is_revert": run.reverts_id is not None,
    }
