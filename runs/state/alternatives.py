"""A run's alternative plans as they stand, for pages and the API. They hide what their reader may not see."""

from dataclasses import dataclass
from enum import StrEnum

from django.utils.functional import cached_property  # Python 3.11's own holds one lock for all instances

from runs.engine.planners.alternatives import ANGLES, CHECK_STEP, estimate
from runs.engine.planners.ranking import Measure, Place, Verdict, ranking
from runs.engine.plans.schema import Plan
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.scope import Scope
from runs.models import Alternative, CallStatus, EventKind, PreviewStatus, Run, RunStatus, Version
from runs.state.events import last_started_version, latest
from runs.state.previews import PreviewState
from runs.state.step_state import StepState
from runs.state.usage import Forecast, Spend


class AlternativeStatus(StrEnum):
    WRITING = "writing"
    PREVIEWING = "previewing"
    CHECKING = "checking"
    PASSED = "passed"
    FAILED = "failed"
    BLOCKED = "blocked"
    MERGED = "merged"
    PRUNED = "pruned"
    UNWRITTEN = "unwritten"
    STOPPED = "stopped"


UNDER_WAY = (AlternativeStatus.WRITING, AlternativeStatus.PREVIEWING, AlternativeStatus.CHECKING)


def is_searching(run: Run) -> bool:
    return run.wanted_plans > 1 and run.status == RunStatus.PLANNING and run.version_id is None


def why_not_choose(run: Run) -> str | None:
    if last_started_version(run):
        return f"Run {run.pk} has started, and its alternatives were written for the workspace as it was before."
    return None


def check_command(run: Run) -> str:
    submitted = latest(run, EventKind.RUN_SUBMITTED) if run.wanted_plans > 1 else None
    return (submitted and submitted.data.get("check")) or ""


def check_of(row: Alternative) -> StepState:
    """The check's one step. It is `pending` if it has not run."""
    steps = row.check_preview.steps.with_results().filter(number=CHECK_STEP) if row.check_preview else ()
    return next((StepState.of(step, with_outputs=True) for step in steps), StepState())


def alternative_of_preview(run: Run) -> Alternative | None:
    """The alternative whose preview is the run's. After an edit or a new preview there is none."""
    return run.alternatives.filter(preview=run.preview).first() if run.wanted_plans > 1 and run.preview else None


def fails_check(row: Alternative | None) -> bool:
    """Whether its preview worked, and it then did not pass the check."""
    return bool(row and row.measure and row.measure.preview_passed and row.measure.check_passed is False)


def spend_on(run: Run, row: Alternative) -> Spend:
    """What it took to get this alternative, with the one that it mends, and without the look that they all share."""
    return Spend.of(run.calls.filter(alternative__in=[row.number, row.parent]).exclude(status=CallStatus.STARTED))


def forecast(count: int, policy: Policy) -> Forecast:
    return Forecast.of_estimate(estimate(count, policy), policy).within(policy)


@dataclass
class AlternativeState:
    """One alternative. A requester sees how far it has come, and nothing that rests on a file."""

    _run: Run
    _row: Alternative
    _scope: Scope
    _place: Place | None

    def __post_init__(self) -> None:
        row, self._is_shown = self._row, self._run.sight.restricted
        self.number, self.parent, self.same_as = row.number, row.parent or None, row.same_as
        self.angle = ANGLES[(row.parent or row.number) - 1].name
        self.pruned_by = row.pruned_by.username if row.pruned_by else None
        self.chosen_as: Version | None = row.chosen_as
        self.rank = self._place.rank if self._place else None
        self.reason = self._place.reason if self._place and self._is_shown else ""
        self.error: str | None = row.error.value if row.error and self._is_shown else None
        self.plan: Plan | None = row.version.plan if row.version and self._is_shown else None
        self.measure: Measure | None = row.measure if self._is_shown else None

    @cached_property
    def status(self) -> AlternativeStatus:
        row = self._row
        if row.pruned_by_id:
            return AlternativeStatus.PRUNED
        if row.is_dropped:
            return AlternativeStatus.MERGED if row.same_as else AlternativeStatus.UNWRITTEN
        if row.measure:
            return AlternativeStatus(row.measure.verdict)
        if not is_searching(self._run):
            return AlternativeStatus.STOPPED
        if row.check_preview_id:
            return AlternativeStatus.CHECKING
        return AlternativeStatus.PREVIEWING if row.version_id else AlternativeStatus.WRITING

    @cached_property
    def preview(self) -> PreviewState | None:
        row = self._row.preview
        return PreviewState.of(self._run, row, self._scope) if row and self._is_shown else None

    @cached_property
    def check(self) -> StepState | None:
        return check_of(self._row) if self._is_shown else None

    @cached_property
    def spend(self) -> Spend:
        return spend_on(self._run, self._row)

    @property
    def is_stale(self) -> bool:
        return bool(self.measure and self.preview and self.preview.status is PreviewStatus.STALE)


class Alternatives:
    def __init__(self, run: Run, scope: Scope) -> None:
        rows = list(run.alternatives.with_details())
        places = ranking({row.number: measure for row in rows if (measure := row.measure)})
        self.items = [AlternativeState(run, row, scope, places.get(row.number)) for row in rows]
        self.check, self.is_searching = check_command(run), is_searching(run)

    @property
    def by_rank(self) -> list[AlternativeState]:
        """While the search goes on they keep their order, so that no button moves from under a pointer."""
        return self.items if self.is_searching else sorted(self.items, key=lambda each: (not each.rank, each.rank or 0))

    @property
    def chosen(self) -> AlternativeState | None:
        """The one from which the run's newest version comes."""
        versions = {each.chosen_as.number: each for each in self.items if each.chosen_as}
        return versions[max(versions)] if versions else None

    @property
    def passed(self) -> int:
        return sum(each.status == Verdict.PASSED.value for each in self.items)
