"""What happens inside a step: its thoughts, people's steering, and its nested calls. All are read from its events."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from runs.engine.toolkit.thoughts import Action, Steer, Thought, ThoughtStatus
from runs.engine.trees.problems import PROBLEMS
from runs.engine.trees.tree import CONFIRMED
from runs.engine.values import Json, JsonObject
from runs.models import EventKind, Run
from runs.models.payloads import (
    HoldData,
    JudgeData,
    NestedCallData,
    PlaceData,
    SteerData,
    SteeredData,
    StepData,
    SteppingData,
)
from runs.state.events import LoadedEvent, entries, events_of

STEERING = (
    EventKind.THOUGHT_STEERED,
    EventKind.SEARCH_HELD,
    EventKind.SEARCH_RELEASED,
    EventKind.SEARCH_STEPPING,
    EventKind.SEARCH_STEERED,
)
OUT = (ThoughtStatus.CUT, ThoughtStatus.PRUNED)
NESTED = (EventKind.TOOL_STARTED, EventKind.TOOL_SUCCEEDED, EventKind.TOOL_FAILED, EventKind.TOOL_REFUSED)


def inside_steps(
    run: Run, *kinds: EventKind, only: Iterable[str] | None = None, preview: int | None = None
) -> dict[int, list[LoadedEvent]]:
    """The events of the run's own steps, or else those of the preview with that number, which are restricted."""
    by_step = defaultdict(list)
    placed = ((event, event.payload(PlaceData)) for event in events_of(run, *kinds))
    events = (event for event, place in placed if place.step is not None and place.preview == preview)
    for entry in entries(events, only=only, restricted=preview is not None):
        by_step[entry.payload(StepData).step].append(entry)
    return by_step


def path_to(thoughts: Mapping[int, Thought], last: int) -> list[Thought]:
    """The thoughts from the root to this one."""
    path = [thoughts[last]]
    while (parent := path[-1].parent) in thoughts:
        path.append(thoughts[parent])
    return path[::-1]


@dataclass
class RecordedSearch:
    thoughts: dict[int, Thought] = field(default_factory=dict)
    waiting: list[Steer] = field(default_factory=list)  # asked for, and not yet taken up
    taken: dict[int, list[Steer]] = field(default_factory=dict)  # by the point at which the search took them up
    is_held: bool = False
    holds_each_level: bool = False
    held_at: set[int] = field(default_factory=set)

    @classmethod
    def of(cls, events: Iterable[LoadedEvent]) -> "RecordedSearch":
        search = cls()
        for entry in events:
            search._take(entry)
        return search

    def _take(self, entry: LoadedEvent) -> None:
        match entry.kind:
            case EventKind.THOUGHTS_RECORDED:
                self.thoughts |= {each["id"]: Thought.model_validate(each) for each in entry.data["thoughts"]}
            case EventKind.THOUGHT_STEERED:
                asked, text = entry.payload(SteerData), entry.data.get("text", "")
                self.waiting.append(Steer(action=asked.action, thought=asked.thought, text=text, by=entry.actor))
            case EventKind.SEARCH_STEERED:
                self.taken[entry.payload(SteeredData).point], self.waiting = self.waiting, []
            case EventKind.SEARCH_HELD:
                self.is_held = True
                if (point := entry.payload(HoldData).point) is not None:
                    self.held_at.add(point)
            case EventKind.SEARCH_RELEASED:
                self.is_held = False
            case EventKind.SEARCH_STEPPING:
                self.holds_each_level = entry.payload(SteppingData).each_level

    def as_shown(self) -> list[Thought]:
        """The thoughts with people's waiting commands applied, so that a held search answers their clicks at once."""
        thoughts = dict(self.thoughts)
        for steer in self.waiting:
            if thought := thoughts.get(steer.thought):
                asked = f"add “{steer.text}” after it" if steer.action is Action.ADD else f"{steer.action} it"
                update: JsonObject = {"reason": f"{steer.by} asked to {asked}"}
                if steer.action in _STATUSES:
                    update["status"] = _STATUSES[steer.action]
                thoughts[thought.id] = thought.model_copy(update=update)
        return sorted(thoughts.values(), key=lambda thought: thought.id)


_STATUSES = {Action.PRUNE: ThoughtStatus.PRUNED, Action.REVIVE: ThoughtStatus.KEPT, Action.PIN: ThoughtStatus.KEPT}


def searches_of(run: Run) -> dict[int, RecordedSearch]:
    return {
        step: RecordedSearch.of(events)
        for step, events in inside_steps(run, EventKind.THOUGHTS_RECORDED, *STEERING).items()
    }


@dataclass(frozen=True)
class NestedCall:
    tool: str
    args: Json
    status: str
    error: str | None
    warning: str | None
    seq: int  # of its last event, which holds its output


CONTENT_OF_CALLS = ("asked", "error", "warning")


def nested_calls_of(run: Run, preview: int | None = None) -> dict[int, list[NestedCall]]:
    by_step = inside_steps(run, *NESTED, only=CONTENT_OF_CALLS, preview=preview)
    return {step: calls_in(events) for step, events in by_step.items()}


def calls_in(events: Iterable[LoadedEvent]) -> list[NestedCall]:
    """Each call as its last event leaves it."""
    calls = {}
    for entry in events:
        asked, status = entry.data["asked"], entry.kind.removeprefix("tool.")
        error, warning = entry.data.get("error"), entry.data.get("warning")
        calls[entry.payload(NestedCallData).key] = NestedCall(
            asked["tool"], asked["args"], status, error, warning, entry.seq
        )
    return list(calls.values())


def trials_of(run: Run) -> dict[int, JsonObject]:
    """The latest test of each step's judge, if it was of this version."""
    tested = {step: events[-1] for step, events in inside_steps(run, EventKind.JUDGE_TESTED).items()}
    version = run.version and run.version.number
    return {step: each.data["trial"] for step, each in tested.items() if each.payload(JudgeData).version == version}


def may_accept(run: Run, number: int, thought: Thought) -> bool:
    """Whether the thought can be accepted. Where the problem has a checker, that must have confirmed it."""
    row = run.steps.select_related("attempt__call").filter(number=number).first()
    problem = row.attempt.resolved.args.get("problem", {}) if row and row.attempt else {}
    is_exact = problem.get("kind") in PROBLEMS and PROBLEMS[problem["kind"]].exact
    return thought.parent is not None and (not is_exact or thought.verdict == CONFIRMED)
