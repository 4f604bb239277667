"""What happens inside a step: its thoughts, people's steering, and its nested calls. All are read from its events."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from django.utils.functional import cached_property

from runs.engine.toolkit.thoughts import Action, Steer, Thought, ThoughtStatus
from runs.engine.trees.problems import stated_problem
from runs.engine.trees.recorded import FIRST_PROVISIONAL_ID, RecordedTree
from runs.engine.trees.settings import Settings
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
    ThoughtsData,
)
from runs.state.events import LoadedEvent, entries, events_of

_STEERING = (
    EventKind.THOUGHT_STEERED,
    EventKind.SEARCH_HELD,
    EventKind.SEARCH_RELEASED,
    EventKind.SEARCH_STEPPING,
    EventKind.SEARCH_STEERED,
    EventKind.SEARCH_ENDED,
)
OUT = (ThoughtStatus.CUT, ThoughtStatus.PRUNED)
NESTED = (EventKind.TOOL_STARTED, EventKind.TOOL_SUCCEEDED, EventKind.TOOL_FAILED, EventKind.TOOL_REFUSED)


def inside_steps(
    run: Run, *kinds: EventKind, only: Iterable[str] | None = None, preview: int | None = None, step: int | None = None
) -> dict[int, list[LoadedEvent]]:
    """The events of the run's own steps, or else those of the preview with that number, which are restricted."""
    by_step = defaultdict(list)
    placed = ((event, event.payload(PlaceData)) for event in events_of(run, *kinds))
    events = (e for e, at in placed if at.step is not None and at.preview == preview and step in (None, at.step))
    for entry in entries(events, only=only, restricted=preview is not None):
        by_step[entry.payload(StepData).step].append(entry)
    return by_step


def path_to(thoughts: Mapping[int, Thought], last: int) -> list[Thought]:
    """The thoughts from the root to this one."""
    path = [thoughts[last]]
    while (parent := path[-1].parent) is not None:
        path.append(thoughts[parent])
    return path[::-1]


def events_of_search(run: Run, step: int, *, with_thoughts: bool = True) -> list[LoadedEvent]:
    """The events of the step's search, without the thoughts and the steering of one that it has taken the place of.

    A step that starts again replays its search. With other arguments it is a new search, and so it is from the first
    batch of thoughts that comes out otherwise, as when an earlier step has given it other material.
    """
    kinds, only = (EventKind.STEP_STARTED, EventKind.THOUGHTS_RECORDED, *_STEERING), ("call", "text")
    kept: list[LoadedEvent] = []
    args, batches = None, list[int]()  # for each batch, its place among the kept events
    for entry in inside_steps(run, *kinds, only=None if with_thoughts else only, step=step)[step]:
        first_void = len(batches)
        if entry.kind == EventKind.STEP_STARTED:
            first_void, args = first_void if _args_of(entry) == args else 0, _args_of(entry)
        elif entry.kind == EventKind.THOUGHTS_RECORDED:
            first_void = entry.payload(ThoughtsData).batch
        if first_void < len(batches):
            kept[batches[first_void] :] = filter(_outlasts_a_search, kept[batches[first_void] :])
            del batches[first_void:]
        if entry.kind == EventKind.THOUGHTS_RECORDED:
            batches.append(len(kept))
        kept.append(entry)
    return kept


def _args_of(started: LoadedEvent) -> JsonObject:
    return dict(started.data["call"]["args"]) if started.data.get("call") else {}


def _outlasts_a_search(entry: LoadedEvent) -> bool:
    if entry.kind == EventKind.SEARCH_HELD:
        return entry.payload(HoldData).point is None
    return entry.kind in (EventKind.STEP_STARTED, EventKind.SEARCH_RELEASED, EventKind.SEARCH_STEPPING)


@dataclass
class RecordedSearch:
    args: JsonObject = field(default_factory=dict)
    record: list[Thought] = field(default_factory=list)  # each thought, as often as it has changed
    waiting: list[Steer] = field(default_factory=list)  # asked for, and not yet taken up
    taken: dict[int, list[Steer]] = field(default_factory=dict)  # by the point at which the search took them up
    unreported: list[Steer] = field(default_factory=list)  # asked for, and not yet seen in the recorded thoughts
    is_held: bool = False
    holds_each_level: bool = False
    held_at: set[int] = field(default_factory=set)
    stands_still: bool = False  # it makes no thought before it takes up the waiting commands
    has_ended: bool = False
    is_decided: bool = False  # a person has accepted a thought

    @classmethod
    def of(cls, run: Run, step: int, *, with_thoughts: bool = True) -> "RecordedSearch":
        search = cls()
        for entry in events_of_search(run, step, with_thoughts=with_thoughts):
            search._take(entry)
        return search

    def _take(self, entry: LoadedEvent) -> None:
        match entry.kind:
            case EventKind.STEP_STARTED:
                self.args = _args_of(entry)
            case EventKind.THOUGHTS_RECORDED:
                self.record += map(Thought.model_validate, entry.data.get("thoughts", ()))
                self.unreported, self.stands_still = self.waiting[:], False
            case EventKind.THOUGHT_STEERED:
                asked, text = entry.payload(SteerData), entry.data.get("text", "")
                steer = Steer(action=asked.action, thought=asked.thought, text=text, by=entry.actor)
                self.waiting.append(steer)
                self.unreported.append(steer)
                self.is_decided |= asked.action is Action.ACCEPT
            case EventKind.SEARCH_STEERED:
                self.taken[entry.payload(SteeredData).point], self.waiting = self.waiting, []
            case EventKind.SEARCH_HELD:
                self.is_held = True
                if (point := entry.payload(HoldData).point) is not None:
                    self.held_at.add(point)
                    self.stands_still = True
            case EventKind.SEARCH_RELEASED:
                self.is_held, self.stands_still = False, self.stands_still and bool(self.waiting)
            case EventKind.SEARCH_STEPPING:
                self.holds_each_level = entry.payload(SteppingData).each_level
            case EventKind.SEARCH_ENDED:
                self.has_ended = True

    @cached_property
    def tree(self) -> RecordedTree | None:
        """The tree as people's commands will leave it. None if it has no thoughts, or its problem has been removed."""
        if not self.record or (problem := stated_problem(self.args)) is None:
            return None
        given = {name: value for name, value in self.args.items() if value is not None}
        tree = RecordedTree(problem, Settings.of(given, problem).max_depth, self.record, stands_still=self.stands_still)
        for steer in self.unreported:
            tree.apply(steer)
        return tree

    def as_shown(self) -> list[Thought]:
        """The thoughts with people's waiting commands applied, so that a search answers their clicks at once."""
        thoughts = self.tree.thoughts if self.unreported and self.tree else {each.id: each for each in self.record}
        return sorted(thoughts.values(), key=lambda thought: thought.id)

    def obstacle(self, action: Action, thought: int) -> str | None:
        """Why this command would have no effect."""
        if self.is_decided:
            return "An answer has been accepted."
        if self.has_ended or self.tree is None or (node := self.tree.find(thought)) is None:
            return "The search has ended."
        if thought >= FIRST_PROVISIONAL_ID:
            return "The search takes this thought up at the end of its level. It can be steered from then on."
        if node.parent is None and action is not Action.ADD:
            return "This is the start of the search. A thought can only be added to it."
        if obstacle := self.tree.steering.obstacle(action, node):
            return obstacle
        if action is (Action.PRUNE if node.status in OUT else Action.REVIVE):
            return f"This thought is {node.status}, so there is nothing to {action}."
        return None


def searches_of(run: Run) -> dict[int, RecordedSearch]:
    steps = inside_steps(run, EventKind.THOUGHTS_RECORDED, EventKind.SEARCH_HELD, EventKind.SEARCH_STEPPING, only=())
    return {step: RecordedSearch.of(run, step) for step in steps}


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
