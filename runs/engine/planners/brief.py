from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

from runs.engine.planners.modes import Mode
from runs.engine.plans.history import History
from runs.engine.plans.schema import Plan
from runs.engine.values import Json


@dataclass(frozen=True)
class PreviewResult:
    """What happened when the previous plan was tried on a draft."""

    outputs: Mapping[int, Json]  # a failed step can have one too, as a command does
    errors: Mapping[int, str]
    not_run: Mapping[int, str]  # why, for each step
    diff: str  # all that the draft had changed


@dataclass(frozen=True)
class Brief:
    """What a planner is asked to do."""

    task: str
    previous: Plan | None = None
    request: str = ""  # what a person wants changed in the previous plan
    said: tuple[str, ...] = ()  # people's edits, skips and comments, as sentences
    history: History | None = None  # given once the run has started: then only the remaining work is planned
    outputs: Mapping[int, Json] = field(default_factory=dict)
    errors: Mapping[int, str] = field(default_factory=dict)
    mode: Mode = Mode.PLAN
    today: date | None = None
    may_look: bool = False  # the planner may read files, and its plan will be previewed
    preview: PreviewResult | None = None
    is_mend: bool = False  # nobody has asked for a change: the planner's own plan has failed in its preview


class PlanningFailed(Exception):
    """There is no plan. If a model call was the reason, its error is this exception's `__cause__`."""
