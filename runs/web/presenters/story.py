"""The notes at the top of a plan: why this version exists, what is happening to it, or how the run ended."""

import re

from runs.access import Rights
from runs.audit.redaction import MARK
from runs.engine.checks.drift import FileChange
from runs.engine.plans.diff import PlanDiff
from runs.engine.plans.syntax import parse_json
from runs.engine.plans.unreadable import Unreadable
from runs.engine.values import JsonObject, shorten
from runs.models import EventKind, Origin, Progress, Run, RunOutcome, RunStatus, Version
from runs.models.kinds import NEW_VERSION
from runs.models.payloads import ReplanningData, StepData
from runs.state.alternatives import is_searching
from runs.state.events import (
    PLANNING_REQUESTS,
    SAME_VERSION,
    LoadedEvent,
    entries,
    events_of,
    last_started_version,
    latest,
)
from runs.state.history import cause_of, diff_of
from runs.state.run_state import RunState, value_of
from runs.state.sentences import remark, sentence
from runs.state.usage import waiting_notice
from runs.web.presenters.failures import failures_behind
from runs.web.presenters.items import ItemList, items_url

_DESCRIPTION = re.compile(r'"description"\s*:\s*("(?:[^"\\]|\\.)*")')
_ENDINGS = (
    EventKind.RUN_CANCELLED,
    EventKind.PLAN_REJECTED,
    EventKind.STEP_REJECTED,
    EventKind.RUN_EXPIRED,
    EventKind.RUN_APPROVED,
)


def story(state: RunState, rights: Rights, diff: PlanDiff) -> JsonObject:
    run = state.run
    # The task of a follow-up may mean nothing by itself.
    can_retry = rights.edit and run.has_ended and run.task.value != MARK and not (run.follows_id or run.is_external)
    told: JsonObject = {"run": run.pk, "error": value_of(run.error), "can_retry": can_retry}
    if run.outcome == RunOutcome.DECLINED:
        told["error"] = None  # it is no fault, and is shown with the planner's questions
    if run.status == RunStatus.PLANNING and state.workspace_notice:
        return told | {"halt": ("Planning waits for the workspace", "")}
    if run.status == RunStatus.PLANNING and run.is_previewing:
        return told | _cause(state)
    if run.status == RunStatus.PLANNING:
        return told | _planning(state) | {"waiting": waiting_notice(state.progress, None)}
    if run.version and state.in_review:
        return told | _cause(state) | _origin(state, run.version, diff) | _restored(state)
    if run.has_ended and (removal := latest(run, EventKind.CONTENT_REMOVED)):
        told["setback"] = (sentence(removal), f"“{MARK}” stands where it was. Who decided what, and when, is kept.")
    kinds = _ENDINGS if run.has_ended else (EventKind.RUN_PAUSED, EventKind.RUN_RESTORED) if run.is_paused else ()
    if kinds and (halt := latest(run, *kinds)):
        told["halt"] = (sentence(halt), remark(halt))
    if run.is_paused:
        told |= _unmet_request(run, since=(*NEW_VERSION, EventKind.RUN_STARTED, EventKind.RUN_RESUMED))
    noticed = entries(events_of(run, EventKind.DRIFT_NOTICED))
    return told | {"noticed": [FileChange.model_validate(each) for entry in noticed for each in entry.data["files"]]}


def _restored(state: RunState) -> JsonObject:
    """The warning that the run was restored from a backup, which stays until the run next starts."""
    last = latest(state.run, EventKind.RUN_RESTORED, EventKind.RUN_STARTED, EventKind.RUN_RESUMED)
    if last is None or last.kind != EventKind.RUN_RESTORED:
        return {}
    warning = "This plan may have been approved and carried out since. Look for its effects before you approve it."
    return {"setback": (sentence(last), warning), "unmet_request": None}


def _planning(state: RunState) -> JsonObject:
    asked = latest(state.run, *PLANNING_REQUESTS)
    if asked and asked.kind == EventKind.JUDGE_REQUESTED:
        step = asked.payload(StepData).step
        return {"planning": f"testing the judge of step {step}", "is_offline": not state.scope.has_model}
    is_replan = asked is not None and asked.kind == EventKind.RUN_REPLANNING
    if asked and is_replan and asked.payload(ReplanningData).trigger == "preview":
        return {"planning": "mending its plan", "steps_so_far": steps_so_far(state.progress.get(Progress.PLANNER, ""))}
    if is_searching(state.run):
        return {} if state.run.alternatives.exists() else {"planning": "looking at the workspace"}
    return {
        "planning": "planning the rest again" if is_replan else "revising the plan" if asked else "writing a plan",
        "request": (asked.actor, remark(asked)) if asked and not is_replan else None,
        "failure": remark(asked) if asked and is_replan else "",
        "steps_so_far": steps_so_far(state.progress.get(Progress.PLANNER, "")),
        "is_offline": not state.scope.has_model,
    }


def _cause(state: RunState) -> JsonObject:
    """Why the plan came back to review. This stays on the page through edits, until a version runs again."""
    since = state.run.versions.filter(number__gt=last_started_version(state.run))
    return {
        "causes": [
            {
                "cause": cause_of(version),
                "failures": failures_behind(version),
                "loops": _dropped_loops(state, version),
                "is_replan": version.origin == Origin.REPLAN,
                "version": version.number,
                "explanation": version.plan.explanation if version.origin == Origin.REPLAN else "",
                "diff": diff_of(version),
            }
            for version in since.exclude(cause=None).select_related("cause", "diff", "source").order_by("number")
            if not _is_mend(version)
        ]
    }


def _dropped_loops(state: RunState, version: Version) -> list[tuple[int, ItemList]]:
    """A failed loop loses its card in a replan, though what its finished items did stays."""
    cause = cause_of(version)
    failed = [step for step in state.replaced if cause and step.id in cause.steps]
    return [
        (step.id, ItemList.of(items, items_url(state, step))) for step in failed if (items := state.step(step.id).items)
    ]


def _is_mend(version: Version) -> bool:
    """Whether the planner made it after a failed preview. The preview's summary tells of those."""
    cause = cause_of(version)
    return cause is not None and cause.trigger == "preview"


def _origin(state: RunState, version: Version, diff: PlanDiff) -> JsonObject:
    """What made this version. A later request that made no version gets a note of its own."""
    run = state.run
    made = latest(run, *NEW_VERSION)
    told: JsonObject = {"undone": [step for step in diff.steps if step.undoes]}
    told |= _unmet_request(run, since=NEW_VERSION)
    if _is_mend(version):
        return told | {"origin": f"Planned by {version.by}", "explanation": state.plan.explanation}
    if version.cause_id or made is None:
        return told
    verb = {Origin.PLANNER: "Planned", Origin.REVISION: "Revised", Origin.CHOICE: "Chosen"}.get(Origin(version.origin))
    # A planner's explanation is out of date after an edit. A person's may say what was left out of the plan.
    is_own_plan = not run.versions.exclude(origin=Origin.HUMAN).exists()
    first = "Copied" if state.copy_of else "Submitted" if run.is_external else "Written"
    by_hand = "Edited" if version.number > 1 else first
    # Such a version is in the name of whoever started the run, who need not have written it.
    saved = run.saved_version if version.number == 1 else None
    from_saved = saved and f"From a plan that {saved.author.username} saved"
    return told | {
        "origin": from_saved or f"{verb or by_hand} by {version.by}",
        "request": _request_before(run, made) if version.origin == Origin.REVISION else None,
        "explanation": state.plan.explanation if verb or is_own_plan else "",
        "edit": sentence(made) if made.kind == EventKind.PLAN_EDITED else "",
        "changes": diff.summary if diff else "",
    }


def _unmet_request(run: Run, since: tuple[EventKind, ...]) -> JsonObject:
    """The note for a request that made no version, unless an event of these kinds has come after it."""
    last = events_of(run, *SAME_VERSION, *since).last()
    if last is None or last.kind not in SAME_VERSION:
        return {}
    [fruitless] = entries([last])
    why = remark(fruitless) or fruitless.data.get("explanation", "")
    return {"setback": (sentence(fruitless), why), "unmet_request": _request_before(run, fruitless)}


def _request_before(run: Run, answer: LoadedEvent) -> tuple[str, str] | None:
    """Who asked for the revision that this event answers, and in what words. Nobody asks for a mend."""
    asked = entries(events_of(run, *PLANNING_REQUESTS).filter(seq__lt=answer.seq).reverse()[:1])
    return (asked[0].actor, remark(asked[0])) if asked and asked[0].kind == EventKind.REVISION_REQUESTED else None


def steps_so_far(text: str) -> list[str]:
    """The descriptions in a plan that is still being written."""
    try:
        return [shorten(parse_json(match[1]), 200) for match in _DESCRIPTION.finditer(text)]
    except Unreadable:
        return []
