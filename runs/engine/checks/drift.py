"""Whether the files that the remaining steps rest on are still as they were."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict

from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.graph import Graph
from runs.engine.plans.schema import Plan
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.workspace import ABSENT, Workspace

# After this many new versions for one file, its changes only warn. Otherwise a busy file would loop for ever.
MOST_STOPS = 2
_TO_COME = (StepStatus.PENDING, StepStatus.WAITING)


class FileChange(BaseModel):
    model_config = ConfigDict(frozen=True)

    path: str
    how: str
    step: int  # the first remaining step that names the file or derives from it
    field: str
    read_by: int | None = None  # a finished step that read it as it was
    earlier_stops: int = 0

    @property
    def message(self) -> str:
        message = f"`{self.path}` was {self.how} after this plan was made."
        if self.read_by is not None:
            message += f" Step {self.read_by} read it before that, and does not run again."
        if self.earlier_stops >= MOST_STOPS - 1:
            message += " It keeps changing, so further changes only warn. List it under paths.volatile to hear no more."
        return message

    @property
    def finding(self) -> Finding:
        return finding(self.step, self.field, Code.DRIFT, self.message, Effect.WARN)


@dataclass(frozen=True)
class Drift:
    changes: tuple[FileChange, ...] = ()
    needs_approval: bool = False


@dataclass(frozen=True)
class Standing:
    """Where a step stands, and the files that its latest attempt really named."""

    status: StepStatus = StepStatus.PENDING
    reads: Collection[str] = ()
    writes: Collection[str] = ()  # only while it is under way, or once a person has been shown them


def changed_files(baseline: Mapping[str, str], workspace: Workspace) -> dict[str, str]:
    """Each file that differs from its fingerprint, with its new one."""
    states = workspace.states([path for path in baseline if not workspace.rules.is_volatile(path)])
    return {path: state for path, state in states.items() if state != baseline[path]}


def find_drift(
    plan: Plan, scope: Scope, baseline: Mapping[str, str], steps: Mapping[int, Standing], stops: Mapping[str, int]
) -> Drift:
    changed = changed_files(baseline, scope.workspace)
    if not changed:
        return Drift()
    calls = {call.step.id: call for call in PlannedCall.all_planned(plan.steps, scope)}
    standing = {number: steps.get(number, Standing()) for number in calls}
    to_come = [call for number, call in calls.items() if standing[number].status in _TO_COME]
    graph = Graph(plan)
    asking: dict[str, set[int]] = defaultdict(set)
    for number, call in calls.items():
        for path in changed.keys() & {*call.files(Access.WRITE), *standing[number].writes}:
            if standing[number].status in (StepStatus.RUNNING, StepStatus.UNKNOWN):
                del changed[path]  # the change may be its own
            elif standing[number].status in _TO_COME and (standing[number].writes or not call.unresolved):
                asking[path].add(number)
    # A write whose diff has been shown asks again by itself. That covers what waits for it, and no other side effect.
    effects = {call.step.id for call in to_come if call.tool.side_effect}
    for path, writers in asking.items():
        readers = [n for n, call in calls.items() if path in (*call.files(Access.READ), *standing[n].reads)]
        if not effects.intersection([*readers, *graph.after(readers)]).difference(writers, graph.after(writers)):
            changed.pop(path, None)

    found: dict[str, FileChange] = {}
    for path, step, field, reader in _uses(graph, calls, standing, to_come, changed):
        how = "deleted" if changed[path] == ABSENT else "created" if baseline[path] == ABSENT else "changed"
        if path not in found or (reader is not None and found[path].read_by is None):
            found[path] = FileChange(
                path=path, how=how, step=step, field=field, read_by=reader, earlier_stops=stops.get(path, 0)
            )
    is_new = any(change.earlier_stops < MOST_STOPS for change in found.values())
    return Drift(tuple(found.values()), is_new and bool(effects))


def _uses(
    graph: Graph,
    calls: Mapping[int, PlannedCall],
    standing: Mapping[int, Standing],
    to_come: list[PlannedCall],
    paths: Collection[str],
) -> Iterator[tuple[str, int, str, int | None]]:
    """(path, remaining step, its field, the earlier step through which it comes)"""
    for call in to_come:
        for touch, verdict in call.paths:
            if touch.access is Access.READ and verdict.path in paths:
                yield verdict.path, call.step.id, f"args.{touch.argument}", None
    for number, call in calls.items():
        if standing[number].status in (StepStatus.SUCCEEDED, StepStatus.RUNNING):
            for path in sorted({*call.files(Access.READ), *standing[number].reads}.intersection(paths)):
                later = (each.step.id for each in to_come if graph.is_before(number, each.step.id))
                if (step := next(later, None)) is not None:
                    yield path, step, "depends_on", number
