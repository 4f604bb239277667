"""Decides from the steps' statuses which may start and what a run does next. It stores and runs nothing itself."""

from collections.abc import Collection, Mapping
from enum import Enum, auto

from runs.engine.plans.graph import Graph
from runs.engine.plans.schema import Plan
from runs.engine.plans.status import StepStatus


class Outlook(Enum):
    BUSY = auto()
    NEEDS_PERSON = auto()
    HELD = auto()
    FAILED = auto()
    DONE = auto()


class Scheduler:
    """Tracks which steps are ready. It is updated step by step, so a step costs the same in a plan of any length."""

    def __init__(self, plan: Plan, statuses: Mapping[int, StepStatus]) -> None:
        self.is_held = False  # paused, or the plan has gone stale: nothing new starts
        self._graph = Graph(plan)
        self._alone: Collection[int] = ()
        self._status = dict.fromkeys(plan.by_id, StepStatus.PENDING)
        self._having: dict[StepStatus, set[int]] = {status: set() for status in StepStatus}
        self._having[StepStatus.PENDING].update(plan.by_id)
        self._unmet = {step: len(needs) for step, needs in self._graph.needs.items()}
        self._ready = {step for step, count in self._unmet.items() if not count}
        for step in statuses.keys() & plan.by_id.keys():
            self.mark(step, statuses[step])

    def run_alone(self, steps: Collection[int]) -> None:
        """Let no other step run beside any of these."""
        self._alone = steps

    def having(self, status: StepStatus) -> list[int]:
        return sorted(self._having[status])

    def mark(self, step: int, status: StepStatus) -> None:
        before, self._status[step] = self._status[step], status
        self._having[before].discard(step)
        self._having[status].add(step)
        touched = [step]
        if change := (before is StepStatus.SUCCEEDED) - (status is StepStatus.SUCCEEDED):
            touched += self._graph.needed_by[step]
            for later in touched[1:]:
                self._unmet[later] += change
        for each in touched:
            if self._status[each] is StepStatus.PENDING and not self._unmet[each]:
                self._ready.add(each)
            else:
                self._ready.discard(each)

    @property
    def ready(self) -> frozenset[int]:
        """The pending steps whose dependencies are done."""
        return frozenset(self._ready)

    @property
    def is_all_ready(self) -> bool:
        """Whether no pending step waits for another."""
        return len(self._ready) == len(self._having[StepStatus.PENDING])

    def next_step(self, max_parallel: int) -> int | None:
        """A step that may start now. A failure stops new steps from starting."""
        running = self._having[StepStatus.RUNNING]
        if self.is_stopped or len(running) >= max_parallel or not running.isdisjoint(self._alone):
            return None
        # Those that run alone go last, so that a test sees as many of the changes as it can.
        return min(self._ready.difference(self._alone) or (() if running else self._ready), default=None)

    @property
    def is_stopped(self) -> bool:
        return self.is_held or bool(self._having[StepStatus.FAILED])

    @property
    def outlook(self) -> Outlook:
        has = self._having
        if has[StepStatus.RUNNING] or (self._ready and not self.is_stopped):
            return Outlook.BUSY
        # An unknown outcome comes first: nothing is concluded until a person has settled it.
        if has[StepStatus.UNKNOWN]:
            return Outlook.NEEDS_PERSON
        if self.is_held and (has[StepStatus.PENDING] or has[StepStatus.WAITING] or has[StepStatus.FAILED]):
            return Outlook.HELD
        if has[StepStatus.FAILED]:
            return Outlook.FAILED
        return Outlook.NEEDS_PERSON if has[StepStatus.WAITING] else Outlook.DONE
