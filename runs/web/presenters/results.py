"""What came of a run."""

from runs.engine.plans.schema import Step
from runs.engine.plans.status import StepStatus
from runs.engine.values import JsonObject, shorten
from runs.models import EventKind
from runs.state.events import latest
from runs.state.run_state import RunState, value_of
from runs.state.step_state import StepState
from runs.web.presenters import schedules
from runs.web.presenters.arguments import in_a_line
from runs.web.presenters.items import ItemList, items_url
from runs.web.presenters.outputs import AS_A_RESULT, IN_A_LIST, Output, output_in_event, output_of, output_of_step

_FINISHES = (EventKind.RUN_SUCCEEDED, EventKind.RUN_FAILED, EventKind.RUN_CANCELLED)


def _outputs_of_items(state: RunState, step: Step, now: StepState) -> list[tuple[str, Output | None]]:
    """For a loop whose items give texts: each one under a heading. Any other outputs read better as one table."""
    items, tool = now.items or (), state.scope.catalog.get(step.tool)
    if not any(isinstance(item.output, str) for item in items):
        return []
    listed, room = ItemList.of(items), max(AS_A_RESULT // len(items), IN_A_LIST)
    url = items_url(state, step)
    return [
        (
            shorten(" ".join(map(in_a_line, row.values)), 80),
            output_of(tool, row.args, row.state.output, f"{url}/{row.number}?output", room),
        )
        for row in listed.rows
    ]


def answer(state: RunState, *, beside_steps: bool = False) -> JsonObject:
    if state.run.is_external:
        return _reported(state)
    step = state.plan.by_id.get(state.result_step) if state.result_step is not None else None
    if step is None or state.result is None:
        return {"run": state.run.pk}
    if step.id in state.planned and state.planned[step.id].tool.thinks and isinstance(state.result, dict):
        drawn = schedules.calendar(state, step.id)
        return {"run": state.run.pk, "step": step.id, "has_text": True, "found": state.result, "calendar": drawn}
    call, now = state.planned.get(step.id), state.step(step.id)
    output = output_of_step(state, step.id, now, AS_A_RESULT)
    # The Plan tab has the diff and the step's terminal block at hand, which say it better.
    is_on_its_card = call is not None and call.tool.side_effect and call.tool.contained
    return {
        "run": state.run.pk,
        "step": step.id,
        "has_text": not (is_on_its_card and beside_steps),
        "output": output,
        "items": _outputs_of_items(state, step, now),
        "is_open": not state.run.has_ended,
        "missed": now.status is StepStatus.FAILED,
        "changes_files": is_on_its_card and bool(state.changes.items),
    }


def _reported(state: RunState) -> JsonObject:
    """The result with which an outside agent finished. The event that ended the run holds it."""
    ended = latest(state.run, *_FINISHES) if state.result is not None else None
    output = ended and output_in_event(state.run.pk, ended, None, {}, AS_A_RESULT)
    return {"run": state.run.pk, "has_text": output is not None, "output": output, "is_reported": True}


def accounts(state: RunState) -> JsonObject:
    """What was written and skipped, and what each step took."""
    steps = [
        (step, state.step(step.id)) for step in sorted([*state.replaced, *state.plan.steps], key=lambda step: step.id)
    ]
    lines = [
        {"step": step, "state": now.status, "seconds": now.seconds, "spend": state.spend_of(step.id)}
        | {"models": sorted({call.model for call in state.calls.get(step.id, ())})}
        for step, now in steps
        if state.run.execute  # nobody here knows what a step that runs elsewhere costs
    ]
    in_heading = {gap.step for gap in state.missing}
    return {
        "run": state.run.pk,
        "has_ended": state.run.has_ended,
        "is_external": state.run.is_external,
        "runs_elsewhere": not state.run.execute,
        "has_answer": state.result is not None,
        "error": value_of(state.run.error),
        "written": [
            (step.id, path, now.resolved.preview)
            for step, now in steps
            if now.resolved and now.has_output
            for path in (now.changes.paths if now.changes else now.resolved.files)
        ],
        "skipped": [step for step, now in steps if now.status is StepStatus.SKIPPED and step.id not in in_heading],
        "lines": lines,
        "planning": state.spend_of(None),
        "planners": sorted({call.model for call in state.calls.get(None, ())}),
        "spend": state.spend,
    }
