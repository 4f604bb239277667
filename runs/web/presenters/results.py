"""What came of a run."""

from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.paths import Access
from runs.engine.tools.search import SearchFiles
from runs.engine.values import JsonObject, as_text
from runs.state.run_state import RunState, value_of
from runs.web.presenters import schedules
from runs.web.presenters.outputs import hits_of, terminal_of

_RESULT_SHOWN = 100_000


def answer(state: RunState, *, beside_steps: bool = False) -> JsonObject:
    step = state.plan.by_id.get(state.result_step) if state.result_step is not None else None
    if step is None or state.result is None:
        return {"run": state.run.pk}
    read = state.planned[step.id].files(Access.READ) if step.id in state.planned else []
    if step.id in state.planned and state.planned[step.id].tool.thinks and isinstance(state.result, dict):
        resolved = state.step(step.id).resolved
        problem = resolved.args.get("problem") if resolved else None
        drawn = (
            schedules.calendar(problem, state.result["answer"]) if schedules.is_schedule(problem) and problem else None
        )
        return {"run": state.run.pk, "step": step.id, "has_text": True, "found": state.result, "calendar": drawn}
    call = state.planned.get(step.id)
    if call and call.tool.side_effect and call.tool.contained and isinstance(state.result, dict):
        # The diff and the step's terminal block say it better than its JSON, and the Plan tab has both at hand.
        terminal = terminal_of(state.result)
        text = terminal.text if terminal else ""
        shown = {"text": text, "is_longer": terminal and terminal.is_longer, "changes_files": terminal is None}
        return {"run": state.run.pk, "step": step.id, "has_text": not beside_steps} | shown
    if call and isinstance(call.tool, SearchFiles) and (hits := hits_of(state.result)):
        missed = state.step(step.id).status is StepStatus.FAILED
        return {"run": state.run.pk, "step": step.id, "has_text": True, "hits": hits, "missed": missed}
    text = as_text(state.result, indent=2)
    return {
        "run": state.run.pk,
        "step": step.id,
        "text": text[:_RESULT_SHOWN],
        "missed": state.step(step.id).status is StepStatus.FAILED,
        "is_longer": len(text) > _RESULT_SHOWN,
        "has_text": True,
        # A source file would be garbled as Markdown.
        "is_markdown": isinstance(state.result, str) and all(path.endswith((".md", ".markdown")) for path in read),
    }


def accounts(state: RunState) -> JsonObject:
    """What was written and skipped, and what each step took."""
    steps = [
        (step, state.step(step.id)) for step in sorted([*state.replaced, *state.plan.steps], key=lambda step: step.id)
    ]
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
            (step.id, path, now.resolved.preview)
            for step, now in steps
            if now.resolved and now.has_output
            for path in (now.changes.paths if now.changes else now.resolved.files)
        ],
        "skipped": [step for step, now in steps if now.status is StepStatus.SKIPPED],
        "lines": lines,
        "planning": state.spend_of(None),
        "planners": sorted({call.model for call in state.calls.get(None, ())}),
        "spend": state.spend,
    }
