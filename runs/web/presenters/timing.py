"""When each step ran, as the bars of a chart."""

from dataclasses import dataclass
from datetime import datetime

from runs.engine.plans.schema import Step
from runs.engine.plans.status import StepStatus
from runs.engine.values import JsonObject
from runs.state.run_state import RunState

# Hours of waiting for a person would squeeze every bar to nothing, so a longer gap than this is left out.
_LONGEST_GAP = 1.0
_THINNEST = 0.4


@dataclass(frozen=True)
class Bar:
    step: Step
    status: StepStatus
    seconds: float
    left: str  # in per cent of the chart's width, as is the next
    width: str


def time_chart(state: RunState) -> JsonObject:
    """The chart of a run that has ended with two steps or more: each step's last attempt, in starting order."""
    spans = _spans(state) if state.run.has_ended else []
    if len(spans) < 2:
        return {}
    origin = busy_until = spans[0][0]
    left_out, starts, cuts = 0.0, [], []
    for start, end, _ in spans:
        if (gap := (start - busy_until).total_seconds()) > _LONGEST_GAP:
            left_out += gap
            cuts.append((start - origin).total_seconds() - left_out)
        starts.append((start - origin).total_seconds() - left_out)
        busy_until = max(busy_until, end)
    total = max((busy_until - origin).total_seconds() - left_out, 0.001)
    bars = []
    for (start, end, step), offset in zip(spans, starts, strict=True):
        seconds = (end - start).total_seconds()
        width = max(100 * seconds / total, _THINNEST)
        left = min(100 * offset / total, 100 - width)
        bars.append(Bar(step, state.step(step.id).status, seconds, f"{left:.2f}", f"{width:.2f}"))
    return {"bars": bars, "total": total, "left_out": left_out, "cuts": [f"{100 * cut / total:.2f}" for cut in cuts]}


def _spans(state: RunState) -> list[tuple[datetime, datetime, Step]]:
    ran = ((state.step(step.id), step) for step in (*state.replaced, *state.plan.by_id.values()))
    spans = [(now.started_at, now.finished_at, step) for now, step in ran if now.started_at and now.finished_at]
    return sorted(spans, key=lambda span: (span[0], span[2].id))
