"""What a run's page says about the run as a whole. Each function gives one partial's context."""

import re

from django.utils import timezone

from runs.access import Rights
from runs.engine.checks.calls import Call
from runs.engine.plans.diff import PlanDiff, diff_plans
from runs.engine.plans.syntax import Unreadable, parse_json
from runs.engine.policy.schema import Effect
from runs.engine.schedule import StepStatus
from runs.engine.toolkit.paths import Access
from runs.engine.values import JsonObject, as_text, shorten
from runs.models import Kind, Origin, Progress, RunStatus
from runs.queries.events import latest
from runs.queries.runs import RunState, value_of
from runs.queries.sentences import remark, sentence

_TITLE = 140
_RESULT_SHOWN = 100_000
_DESCRIPTION = re.compile(r'"description"\s*:\s*("(?:[^"\\]|\\.)*")')
_PLAN_EVENTS = (Kind.PLAN_PROPOSED, Kind.PLAN_EDITED, Kind.PLAN_UNCHANGED, Kind.REVISION_FAILED)
_ENDINGS = (Kind.RUN_CANCELLED, Kind.PLAN_REJECTED, Kind.STEP_REJECTED, Kind.RUN_EXPIRED, Kind.RUN_APPROVED)


def heading(state: RunState) -> JsonObject:
    run, task = state.run, state.run.task.value
    title = shorten(task, _TITLE)
    return {
        "run": run.pk,
        "title": title,
        "whole_task": task if title != task else "",
        "status": RunStatus(run.status),
        "requester": run.requester.username,
        "created_at": run.created_at,
        "expires_at": run.expires_at,
        "version": run.version.number if run.version else None,
        "approvers": [approval.user.username for approval in state.approvals if approval.user],
    }


def last_change(state: RunState) -> PlanDiff:
    version = state.run.version
    before = state.run.versions.filter(number=version.number - 1).first() if version and version.number > 1 else None
    return diff_plans(before.plan, state.plan) if before else PlanDiff()


def story(state: RunState, rights: Rights, diff: PlanDiff) -> JsonObject:
    """Why this version exists, or how the run ended."""
    run, version = state.run, state.run.version
    told: JsonObject = {"run": run.pk, "error": value_of(run.error), "can_retry": rights.edit and run.has_ended}
    if run.has_ended and (ending := latest(run, *_ENDINGS)):
        told["ending"] = (sentence(ending), remark(ending))
    if run.status == RunStatus.PLANNING or (version and version.origin == Origin.REVISION and state.in_review):
        asked = latest(run, Kind.REVISION_REQUESTED)
        told["request"] = asked and (asked.actor, remark(asked))
    if run.status == RunStatus.PLANNING:
        told["planning"] = True
        told["drafted"] = _drafted(state.progress.get(Progress.PLANNER, ""))
        told["is_offline"] = not state.scope.has_model
    elif version and state.in_review:
        last = latest(run, *_PLAN_EVENTS)
        if last and last.kind in (Kind.PLAN_UNCHANGED, Kind.REVISION_FAILED):
            told["setback"] = (sentence(last), remark(last) or last.data.get("explanation", ""))
        verb = {Origin.PLANNER: "Planned", Origin.REVISION: "Revised"}.get(Origin(version.origin))
        told["origin"] = f"{verb or ('Edited' if version.number > 1 else 'Written')} by {version.by}"
        told["explanation"] = state.plan.explanation if verb or version.number == 1 else ""
        told["edit"] = sentence(last) if last and last.kind == Kind.PLAN_EDITED else ""
        told["changes"] = diff.summary if diff else ""
    return told


def _drafted(text: str) -> list[str]:
    """The descriptions in a plan that is still being written."""
    try:
        return [shorten(parse_json(match[1]), 200) for match in _DESCRIPTION.finditer(text)]
    except Unreadable:
        return []


def _having(state: RunState, *statuses: StepStatus) -> list[int]:
    return [step for step in state.plan.by_id if state.step(step).status in statuses]


def tally(state: RunState, rights: Rights) -> JsonObject:
    blocking = [finding for finding in state.report.findings if finding.blocks and finding not in state.overridden]
    return {
        "run": state.run.pk,
        "has_plan": state.run.version is not None,
        "count": len(state.plan.steps),
        "effects": sum(state.scope.has_side_effect(step.tool) for step in state.plan.steps),
        "blocked": len({finding.step for finding in blocking} - {None}),
        "done": len(_having(state, StepStatus.SUCCEEDED)),
        "skipped": len(_having(state, StepStatus.SKIPPED)),
        "findings": [finding for finding in state.report.findings if finding.step is None],
        "can_edit": state.in_review and rights.edit,
    }


def reach(state: RunState) -> JsonObject:
    calls = [Call.planned(step, state.scope) for step in state.plan.steps if step.tool in state.scope.catalog]
    named = [(t.access, v.path if v.refusal != "outside" else t.path) for call in calls for t, v in call.paths]
    reads, folders, writes = (
        sorted({path for access, path in named if access is wanted})
        for wanted in (Access.READ, Access.LIST, Access.WRITE)
    )
    return {
        "reads": reads,
        "folders": ["the workspace" if folder == "." else folder + "/" for folder in folders],
        "writes": writes,
        "other_effects": [call.step.id for call in calls if call.tool.side_effect and not call.paths],
        "spend": state.spend,
        "budget": state.scope.policy.max_cost_usd,
    }


def versions(state: RunState) -> list[JsonObject]:
    every = state.run.versions.select_related("author").prefetch_related("approvals__user").order_by("-number")
    return [
        {
            "number": version.number,
            "by": version.by,
            "at": version.created_at,
            "approvers": [approval.user.username for approval in version.approvals.all() if approval.user],
        }
        for version in every
    ]


def decision_bar(state: RunState, rights: Rights) -> JsonObject:
    run = state.run
    bar: JsonObject = {"run": run.pk, "status": run.status, "has_ended": run.has_ended, "rights": rights}
    if not state.in_review or run.version is None:
        is_held = bool(run.lease_until and run.lease_until > timezone.now())
        running = _having(state, StepStatus.RUNNING)
        asking = _having(state, StepStatus.WAITING, StepStatus.UNKNOWN)
        return bar | {"asking": asking, "running": running, "is_queued": not is_held and not running}
    denied = state.report.having(Effect.DENY)
    unlisted = [finding for finding in state.report.having(Effect.OVERRIDE) if finding not in state.overridden]
    return bar | {
        "version": run.version.number,
        "denied": sorted({finding.step for finding in denied if finding.step is not None}),
        "plan_fault": next((finding.code for finding in denied if finding.step is None), None),
        "unlisted": sorted({finding.step for finding in unlisted if finding.step is not None}),
        "pauses": sorted({finding.step for finding in state.report.having(Effect.CONFIRM) if finding.step is not None}),
        "effects": [step.id for step in state.plan.steps if state.scope.has_side_effect(step.tool)],
        "more_approvals": max(state.scope.policy.approvals - len(state.approvals) - 1, 0),
        "execute": run.execute,
    }


def answer(state: RunState) -> JsonObject:
    step = state.plan.by_id.get(state.result_step) if state.result_step is not None else None
    if step is None or state.result is None:
        return {"run": state.run.pk}
    read = Call.planned(step, state.scope).files(Access.READ) if step.tool in state.scope.catalog else []
    text = as_text(state.result, indent=2)
    return {
        "run": state.run.pk,
        "step": step.id,
        "text": text[:_RESULT_SHOWN],
        "is_longer": len(text) > _RESULT_SHOWN,
        "has_text": True,
        # A source file would be garbled as Markdown.
        "is_markdown": isinstance(state.result, str) and all(path.endswith((".md", ".markdown")) for path in read),
    }


def accounts(state: RunState) -> JsonObject:
    """What was written and skipped, and what each step took."""
    steps = [(step, state.step(step.id)) for step in state.plan.steps]
    changed = [(step, now) for step, now in steps if now.shown and now.shown.files and now.has_output]
    lines = [
        {"step": step, "state": now.status, "seconds": now.seconds, "spend": state.spend_of(step.id)}
        | {"models": sorted({call.model for call in state.calls.get(step.id, ())})}
        for step, now in steps
    ]
    return {
        "run": state.run.pk,
        "has_ended": state.run.has_ended,
        "has_answer": state.result is not None,
        "error": value_of(state.run.error),
        "written": [
            (step.id, path, now.shown.preview) for step, now in changed if now.shown for path in now.shown.files
        ],
        "skipped": [step for step, now in steps if now.status is StepStatus.SKIPPED],
        "lines": lines,
        "planning": state.spend_of(None),
        "planners": sorted({call.model for call in state.calls.get(None, ())}),
        "spend": state.spend,
    }


def comparison(state: RunState, older: int | None, newer: int | None) -> JsonObject:
    every = {version.number: version for version in state.run.versions.select_related("author").order_by("number")}
    newer = newer if newer in every else max(every, default=0)
    older = older if older in every else (newer or 0) - 1
    shown: JsonObject = {"choices": [(number, version.by) for number, version in every.items()]}
    if older in every and newer in every:
        shown |= {"older": older, "newer": newer, "diff": diff_plans(every[older].plan, every[newer].plan)}
    return shown
