"""Whether the files that the remaining steps depend on have changed since the plan was made."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from pydantic import BaseModel

from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.graph import Graph
from runs.engine.plans.schema import Plan
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.changes import ABSENT
from runs.engine.toolkit.paths import Access
from runs.engine.toolkit.scope import Scope
from runs.engine.toolkit.workspace import Workspace

# After one file has caused this many new versions, the side effects that rest on it ask for a confirmation instead.
# Otherwise a file that keeps changing would stop the run for ever.
MOST_STOPS = 2
_NOT_STARTED = (StepStatus.PENDING, StepStatus.WAITING)


class FileChange(BaseModel, frozen=True):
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
            message += (
                " It keeps changing, so from now on a side effect that rests on a change asks for a confirmation. "
                "An admin can have its changes ignored (paths.volatile)."
            )
        return message

    @property
    def finding(self) -> Finding:
        return finding(self.step, self.field, Code.DRIFT, self.message, Effect.WARN)


@dataclass(frozen=True)
class Drift:
    changes: tuple[FileChange, ...] = ()
    needs_approval: bool = False
    to_confirm: tuple[tuple[int, str], ...] = ()  # each remaining side effect with a changed file that it rests on


@dataclass(frozen=True)
class StepProgress:
    """A step's status, and the files that its latest attempt named once its references were filled in."""

    status: StepStatus = StepStatus.PENDING
    reads: Collection[str] = ()
    writes: Collection[str] = ()  # only while it is under way, or once a person has been shown them


def changed_files(baseline: Mapping[str, str], workspace: Workspace) -> dict[str, str]:
    """The files that no longer match their fingerprints, each with its new fingerprint."""
    states = workspace.states([path for path in baseline if not workspace.rules.is_volatile(path)])
    return {path: state for path, state in states.items() if state != baseline[path]}


def how_changed(before: str, after: str) -> str:
    """In a word, what happened to a file that had the one fingerprint and now has the other."""
    return "deleted" if after == ABSENT else "created" if before == ABSENT else "changed"


def find_drift(
    plan: Plan, scope: Scope, baseline: Mapping[str, str], steps: Mapping[int, StepProgress], stops: Mapping[str, int]
) -> Drift:
    changed = changed_files(baseline, scope.workspace)
    if not changed:
        return Drift()
    calls = {call.step.id: call for call in PlannedCall.all_planned(plan.steps, scope)}
    progress = {number: steps.get(number, StepProgress()) for number in calls}
    remaining = [call for number, call in calls.items() if progress[number].status in _NOT_STARTED]
    graph = Graph(plan)
    confirmed_writers: dict[str, set[int]] = defaultdict(set)
    for number, call in calls.items():
        for path in changed.keys() & {*call.files(Access.WRITE), *progress[number].writes}:
            if progress[number].status in (StepStatus.RUNNING, StepStatus.UNKNOWN):
                del changed[path]  # the change may be its own
            elif progress[number].status in _NOT_STARTED and (progress[number].writes or not call.unresolved):
                confirmed_writers[path].add(number)
    # A write whose diff a person has seen asks for confirmation again when its file changes. That also protects the
    # steps that wait for the write. So the change counts as drift only if some other side effect depends on the file.
    effects = {call.step.id for call in remaining if call.tool.side_effect}

    def resting_on(path: str) -> set[int]:
        readers = [n for n, call in calls.items() if path in (*call.files(Access.READ), *progress[n].reads)]
        return effects.intersection([*readers, *graph.after(readers)])

    for path, writers in confirmed_writers.items():
        if not resting_on(path).difference(writers, graph.after(writers)):
            changed.pop(path, None)

    found: dict[str, FileChange] = {}
    for path, step, field, reader in _uses(graph, calls, progress, remaining, changed):
        how = how_changed(baseline[path], changed[path])
        if path not in found or (reader is not None and found[path].read_by is None):
            found[path] = FileChange(
                path=path, how=how, step=step, field=field, read_by=reader, earlier_stops=stops.get(path, 0)
            )
    is_new = any(change.earlier_stops < MOST_STOPS for change in found.values())
    to_confirm = () if is_new or not effects else tuple((step, path) for path in found for step in resting_on(path))
    return Drift(tuple(found.values()), is_new and bool(effects), to_confirm)


def _uses(
    graph: Graph,
    calls: Mapping[int, PlannedCall],
    progress: Mapping[int, StepProgress],
    remaining: list[PlannedCall],
    paths: Collection[str],
) -> Iterator[tuple[str, int, str, int | None]]:
    """Each use of the paths, as (path, remaining step, that step's field, earlier step that read the file for it)."""
    for call in remaining:
        for touch, verdict in call.paths:
            if touch.access is Access.READ and verdict.path in paths:
                yield verdict.path, call.step.id, f"args.{touch.argument}", None
    for number, call in calls.items():
        if progress[number].status in (StepStatus.SUCCEEDED, StepStatus.RUNNING):
            for path in sorted({*call.files(Access.READ), *progress[number].reads}.intersection(paths)):
                later = (each.step.id for each in remaining if graph.is_before(number, each.step.id))
                if (step := next(later, None)) is not None:
                    yield path, step, "depends_on", number
