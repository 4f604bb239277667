"""What the planner is told about a run."""

from dataclasses import replace
from datetime import UTC

from runs.engine.planners.brief import Answer, Brief, PreviewResult
from runs.engine.planners.modes import Mode
from runs.engine.plans.diff import PlanDiff
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.scope import Scope
from runs.engine.values import dumps
from runs.models import EventKind, Preview, Run
from runs.models.payloads import SubmissionData
from runs.state.changed_files import changed_files
from runs.state.comments import DiffLine
from runs.state.events import LoadedEvent, entries, events_of, if_kept, last_started_version, latest
from runs.state.history import RunHistory
from runs.state.planner_questions import questions_of
from runs.state.previews import PreviewState, has_run_here
from runs.state.sentences import CONTENT_IN_SENTENCES, remark, sentence

_EDIT_CHARACTERS = 8_000
_ALWAYS_TOLD = (EventKind.PLAN_EDITED, EventKind.STEP_SKIPPED, EventKind.STEP_SETTLED, EventKind.REVISION_REQUESTED)
_TOLD_IF_COMMENTED = (
    EventKind.STEP_COMMENTED,
    EventKind.PLAN_APPROVED,
    EventKind.STEP_CONFIRMED,
    EventKind.RUN_PAUSED,
    EventKind.RUN_RESUMED,
)


def brief_of(run: Run, scope: Scope, trigger: str | None) -> Brief:
    """`trigger` says why the run came back to the planner. It is None for a first plan and for a revision."""
    may_look = run.may_look and scope.policy.preview != "off"
    return replace(
        _task_and_plan(run, scope, is_replan=trigger is not None, may_look=may_look),
        # Not the clock's date, so that the same request is made again after a crash.
        today=run.status_since.astimezone(UTC).date(),
        may_look=may_look,
        preview=_preview_result(run, scope) if may_look else None,
        is_mend=trigger == "preview",
        answers=tuple(Answer(each.text, each.answer) for each in questions_of(run) if each.text and each.answer),
        earlier=_earlier_run(run) if run.follows_id else {},
    )


def _earlier_run(run: Run) -> dict[str, str]:
    """As it was stored with the submission, for the person who submitted. The planner must be told no more."""
    [submitted] = entries(events_of(run, EventKind.RUN_SUBMITTED), only=["earlier"], restricted=True)
    return if_kept(dict[str, str], submitted.data.get("earlier")) or {}


def _task_and_plan(run: Run, scope: Scope, *, is_replan: bool, may_look: bool) -> Brief:
    if run.version is None:
        submitted = latest(run, EventKind.RUN_SUBMITTED)
        return Brief(run.task.value, mode=submitted.payload(SubmissionData).mode if submitted else Mode.PLAN)
    # A commented line is a file's text, so only a planner that may read files is told of it.
    told = events_of(run, *_ALWAYS_TOLD, *_TOLD_IF_COMMENTED, EventKind.REVISION_FAILED)
    events = entries(told, only=(*CONTENT_IN_SENTENCES, "diff_line"), restricted=may_look)
    # A comment can come between a request for a revision and the planner's turn.
    asked = [index for index, entry in enumerate(events) if entry.kind == EventKind.REVISION_REQUESTED]
    request = "" if is_replan else remark(events.pop(asked[-1]))
    said = tuple(_told(entry) for entry in events if _is_told(entry))
    rows = list(run.steps.select_related("output", "error"))
    if not rows:
        return Brief(run.task.value, run.plan, request, said)
    outputs = {row.number: row.output.value for row in rows if row.output}
    errors = {row.number: row.error.value for row in rows if row.status == "failed" and row.error}
    history = RunHistory(run, scope).history(for_next_version=True)
    return Brief(run.task.value, run.plan, request, said, history, outputs, errors)


def _preview_result(run: Run, scope: Scope) -> PreviewResult | None:
    """None unless the newest version has a preview. Once that version has started, the run's own results count."""
    if run.preview is None or run.preview.version.number <= last_started_version(run):
        return None
    return preview_result(run, run.preview, scope)


def preview_result(run: Run, tried: Preview, scope: Scope) -> PreviewResult:
    preview = PreviewState.of(run, tried, scope)
    failed = [row for row in preview.rows if row.status == StepStatus.FAILED]
    ended = [*filter(has_run_here, preview.rows), *failed]
    unfinished = (row.number for row in preview.rows if row.status in (StepStatus.PENDING, StepStatus.CANCELLED))
    return PreviewResult(
        outputs={row.number: row.output.value for row in ended if row.output},
        errors={row.number: row.error.value if row.error else "" for row in failed},
        not_run={number: preview.not_tried.get(number, "The preview ended before it.") for number in unfinished},
        diff="".join(
            each.unified or f"{each.path}: {each.change}. {each.diff.note}\n"
            for each in changed_files(run, preview.changes, scope)
        ),
    )


def _is_told(entry: LoadedEvent) -> bool:
    return entry.kind in _ALWAYS_TOLD or bool(entry.data.get("comment") or entry.data.get("has_question"))


def _told(entry: LoadedEvent) -> str:
    if entry.kind == EventKind.PLAN_EDITED:
        # The sentence for people shortens values and lists only the first changes.
        diff = PlanDiff.model_validate(entry.data["diff"]).model_dump(exclude={"kept"}, exclude_defaults=True)
        return f"- {entry.actor} edited the plan: {dumps(diff)[:_EDIT_CHARACTERS]}"
    if line := if_kept(DiffLine, entry.data.get("diff_line")):
        state = "before" if line.side == "old" else "after"
        place = f"line {line.number} of `{line.path}` {state} the previewed change, which reads {dumps(line.text)}"
        return f"- {sentence(entry)}, at {place}. {remark(entry)}"
    return f"- {sentence(entry)}. {remark(entry)}".strip()
