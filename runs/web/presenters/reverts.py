"""What a run's page says about reverting it, or about the run that it reverts."""

from dataclasses import dataclass

from runs.access import Rights
from runs.engine.checks.findings import Finding
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.changes import ChangeSet
from runs.engine.values import JsonObject
from runs.models import Run, RunStatus
from runs.models.runs import LIVE
from runs.state.patches import why_no_patch
from runs.state.reverts import lasting_effects, left_out_of, why_not_revert
from runs.state.run_state import RunState
from runs.web.presenters.files import key_of
from runs.web.presenters.previews import blocking_findings, path_of

_BLOCKED_FILES_SHOWN = 20


@dataclass(frozen=True)
class BlockedFile:
    path: str
    key: str
    finding: Finding


@dataclass(frozen=True)
class LastingEffect:
    step: int
    tool: str
    description: str
    is_certain: bool


def about_reverting(state: RunState, rights: Rights) -> JsonObject:
    run = state.run
    context: JsonObject = {"run": run.pk}
    if run.reverts:
        blocked = blocked_files(state)
        context |= {
            "blocked": blocked[:_BLOCKED_FILES_SHOWN],
            "blocked_count": len(blocked),
            "can_leave_out": rights.edit and state.is_editable,
            "left_out": _left_out(state),
        }
        if rights.see_all or run.reverts.requester_id == run.requester_id:
            context |= {"lasting": _lasting(run.reverts), "lasting_run": run.reverts_id}
    if run.has_ended and run.applied.exists():
        context |= _offer(state, rights)
    return context


def _offer(state: RunState, rights: Rights) -> JsonObject:
    run = state.run
    later = run.reverted_by.filter(status__in=[*LIVE, RunStatus.SUCCEEDED]).order_by("pk")
    reverts = list(later if rights.see_all else later.filter(requester=run.requester_id))
    refusal = why_not_revert(run, state.changes)
    is_evident = refusal is not None and refusal.code == "already_reverted" and bool(reverts)
    can_revert = rights.edit and not refusal and all(each.has_ended for each in reverts)
    return {
        "reverted_by": [(each.pk, each.has_ended) for each in reverts],
        "can_revert": can_revert,
        "refusal": refusal.message if refusal and not is_evident else "",
    } | ({"lasting": _lasting(run), "lasting_run": run.pk} if can_revert and not run.reverts_id else {})


def blocked_files(state: RunState) -> list[BlockedFile]:
    """The files that keep a revert under review from being approved."""
    found = [BlockedFile(path, key_of(path), each) for each in blocking_findings(state) if (path := path_of(each))]
    return found if state.in_review and state.run.reverts_id else []


def _left_out(state: RunState) -> list[str]:
    """Once the step has run, its output also names a file that changed at the last moment."""
    outputs = [output for number in state.plan.by_id if isinstance(output := state.step(number).output, dict)]
    return [path for output in outputs for path in output.get("left_out", ())] or left_out_of(state.plan)


def _lasting(run: Run) -> list[LastingEffect]:
    attempts = lasting_effects(run)
    plans = {each.number: each.plan for each in run.versions.filter(number__in={a.version for a in attempts})}
    return [
        LastingEffect(
            each.step.number,
            each.tool,
            step.description if (step := plans[each.version].by_id.get(each.step.number)) else "",
            is_certain=each.step.status == StepStatus.SUCCEEDED or each.step.output_id is not None,
        )
        for each in attempts
    ]


def patch_offer(state: RunState, changes: ChangeSet) -> JsonObject:
    refusal = why_no_patch(state.run, changes, state.scope) if changes.items else None
    return {"refusal": refusal and refusal.message}
