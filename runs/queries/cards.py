"""Each step as the Plan tab shows it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from runs.access import Rights
from runs.engine.checks.findings import Code, Finding
from runs.engine.plans.diff import FieldChange, PlanDiff
from runs.engine.plans.graph import Graph
from runs.engine.plans.references import Reference, split
from runs.engine.plans.schema import Step
from runs.engine.policy.schema import Effect
from runs.engine.schedule import StepStatus
from runs.engine.toolkit.preview import Preview
from runs.engine.toolkit.thoughts import Thought
from runs.engine.values import Json, JsonObject, as_text, shorten
from runs.models import Origin
from runs.queries import schedules
from runs.queries.fields import Field, fields_of
from runs.queries.runs import RunState, StepState
from runs.queries.searches import NestedCall, Search, nested_calls_of, trials_of
from runs.queries.usage import Forecast, Spend

Badge = tuple[str, str]  # its words and its tone

_OUTPUT_SHOWN = 20_000
_STATUS_BADGES = {
    StepStatus.RUNNING: ("Running", "accent"),
    StepStatus.WAITING: ("Needs confirmation", "amber"),
    StepStatus.UNKNOWN: ("Outcome unknown", "amber"),
    StepStatus.SUCCEEDED: ("Done", "green"),
    StepStatus.FAILED: ("Failed", "red"),
    StepStatus.SKIPPED: ("Skipped", "grey"),
    StepStatus.CANCELLED: ("Not run", "grey"),
}


@dataclass(frozen=True)
class Argument:
    name: str
    pieces: tuple[str | Reference, ...]
    findings: tuple[Finding, ...] = ()
    tables: JsonObject | None = None  # a scheduling problem is easier to check that way
    fix: Field | None = None  # a flagged argument can be corrected where it stands


@dataclass(frozen=True)
class Tree:
    thoughts: list[Thought]
    is_held: bool
    holds_each_level: bool
    can_hold: bool

    @property
    def depth(self) -> int:
        return max(thought.depth for thought in self.thoughts)


@dataclass(frozen=True)
class Card:
    key: str  # the step's id, unless a blocked plan uses that twice
    run: int
    step: Step
    gist: str
    tone: str
    badges: tuple[Badge, ...]
    arguments: tuple[Argument, ...]
    findings: tuple[Finding, ...]  # those that belong to no one argument
    changes: tuple[FieldChange, ...]  # what the planner changed in it
    preview: Preview | None
    state: StepState  # its output is text, cut to what the page shows
    output_is_longer: bool
    progress: str
    spend: Spend
    is_open: bool
    can_edit: bool
    needs_json: bool
    used_by: tuple[int, ...]
    also_skipped: tuple[int, ...]
    rights: Rights
    run_has_ended: bool
    estimate: Forecast | None
    search: Tree | None
    nested: list[NestedCall]
    trial: JsonObject | None
    can_try_judge: bool

    @property
    def has_fixes(self) -> bool:
        return any(argument.fix for argument in self.arguments)

    @property
    def expectations(self) -> list[tuple[str, Json]]:
        return list(self.step.expect.data().items()) if self.step.expect else []

    @property
    def real_arguments(self) -> list[tuple[str, str]]:
        shown = self.state.shown
        return [(name, as_text(value, indent=2)) for name, value in shown.args.items()] if shown else []


def cards(state: RunState, rights: Rights, diff: PlanDiff) -> list[Card]:
    deck, uses = _Deck(state, rights, diff), Counter(step.id for step in state.plan.steps)
    # In the order of running: a replan's new steps have the highest ids, and often come first.
    places = {step: place for place, step in enumerate(Graph(state.plan).order)}
    return [
        deck.card(step, str(step.id) if uses[step.id] == 1 else f"{step.id}-{index}")
        for index, step in enumerate(sorted(state.plan.steps, key=lambda step: places.get(step.id, len(places))))
    ]


class _Deck:
    """What all the cards of one plan share."""

    def __init__(self, state: RunState, rights: Rights, diff: PlanDiff) -> None:
        self._state, self._rights, self._graph = state, rights, Graph(state.plan)
        self._changes = {change.step: change for change in diff.steps if state.in_review}
        self._origin = state.run.version.origin if state.run.version else None
        self._searches, self._nested = state.searches, nested_calls_of(state.run)
        self._trials = trials_of(state.run) if state.in_review else {}
        self._findings: dict[int | None, list[Finding]] = {}
        for finding in state.report.findings:
            self._findings.setdefault(finding.step, []).append(finding)

    def card(self, step: Step, key: str) -> Card:
        state, now, change = self._state, self._state.step(step.id), self._changes.get(step.id)
        call = state.planned.get(step.id)
        is_pending = now.status is StepStatus.PENDING
        findings = [f for f in self._findings.get(step.id, []) if is_pending or f.effect is not Effect.CONFIRM]
        blocking = [f for f in findings if f.blocks and f not in state.overridden]
        may_edit = state.is_editable and self._rights.edit and now.status in (StepStatus.PENDING, StepStatus.WAITING)
        can_edit = may_edit and key == str(step.id)
        is_replanned = change is not None and self._origin == Origin.REPLAN
        is_copy = is_replanned and change is not None and change.kind == "added" and not state.scope.has_model
        arguments = self._arguments(step, findings, blocking if can_edit else [], all_fixable=can_edit and is_copy)
        placed = {f"args.{argument.name}" for argument in arguments}
        changes_world, status = state.scope.has_side_effect(step.tool), _STATUS_BADGES.get(now.status)
        output = as_text(now.output, indent=2) if now.output is not None else ""
        asks = now.status in (StepStatus.WAITING, StepStatus.UNKNOWN)
        return Card(
            key=key,
            run=state.run.pk,
            step=step,
            gist=gist(step),
            tone="red" if blocking else status[1] if status else "amber" if changes_world else "grey",
            badges=tuple(self._badges(step, now, findings, blocking)),
            arguments=tuple(arguments),
            findings=tuple(f for f in findings if f.field not in placed),
            changes=change.fields if change and change.kind == "changed" and self._origin != Origin.HUMAN else (),
            preview=self._preview(step, now),
            state=replace(now, output=output[:_OUTPUT_SHOWN]),
            output_is_longer=len(output) > _OUTPUT_SHOWN,
            progress=state.progress.get(step.id, "") if now.status is StepStatus.RUNNING else "",
            spend=state.spend_of(step.id),
            is_open=bool(blocking)
            or is_replanned
            or (
                is_pending
                and bool(changes_world or findings or (call and not call.tool.nestable and not call.tool.repeatable))
            ),
            can_edit=can_edit,
            needs_json=may_edit and any(f.code in (Code.INVALID_PLAN, Code.DUPLICATE_ID) for f in findings),
            used_by=tuple(self._graph.needed_by[step.id]),
            also_skipped=tuple(self._graph.after([step.id])) if asks and not state.run.has_ended else (),
            rights=self._rights,
            run_has_ended=state.run.has_ended,
            estimate=Forecast.of(call) if call else None,
            search=self._tree(step, now) if call and call.tool.thinks else None,
            nested=self._nested.get(step.id, []),
            trial=self._trials.get(step.id),
            can_try_judge=can_edit and state.in_review and self._rights.decide and bool(step.args.get("examples")),
        )

    def _arguments(
        self, step: Step, findings: list[Finding], fixable: list[Finding], *, all_fixable: bool
    ) -> list[Argument]:
        arguments, call = [], self._state.planned.get(step.id)
        known = call.known if call and call.step is step and call.tool.thinks else {}
        for field in fields_of(self._state.scope.catalog.get(step.tool), step.args):
            own = tuple(f for f in findings if f.field == f"args.{field.name}")
            if own or field.name in step.args:
                value = step.args.get(field.name, "")
                tables = (
                    schedules.tables(value)
                    if field.name in known and schedules.is_schedule(value) and not own
                    else None
                )
                fix = field if all_fixable or any(f in fixable for f in own) else None
                arguments.append(Argument(field.name, _pieces(value), own, tables, None if tables else fix))
        return arguments

    def _tree(self, step: Step, now: StepState) -> Tree:
        search = self._searches.get(step.id, Search())
        is_live = not self._state.run.has_ended and now.status in (StepStatus.PENDING, StepStatus.RUNNING)
        return Tree(
            search.as_shown(), is_live and search.is_held, search.holds_each_level, is_live and self._rights.decide
        )

    def _badges(self, step: Step, now: StepState, findings: list[Finding], blocking: list[Finding]) -> Iterator[Badge]:
        if change := self._changes.get(step.id):
            yield change.kind.capitalize(), "green" if change.kind == "added" else "accent"
            if change.undoes:
                yield "Undoes an edit", "amber"
        if (call := self._state.planned.get(step.id)) and call.tool.side_effect:
            yield "Changes a file" if call.paths else "Has a side effect", "amber"
        if blocking:
            yield "Blocked" if any(f.effect is Effect.DENY for f in blocking) else "Needs an override", "red"
        elif any(f.blocks for f in findings):
            yield "Overridden", "amber"
        if self._state.is_editable and now.status in (StepStatus.SUCCEEDED, StepStatus.SKIPPED):
            yield f"{_STATUS_BADGES[now.status][0]}, locked", "grey"
        elif now.status is StepStatus.RUNNING and step.id in self._state.held:
            yield "Held", "amber"
        elif now.status in _STATUS_BADGES:
            yield _STATUS_BADGES[now.status]

    def _preview(self, step: Step, now: StepState) -> Preview | None:
        state, call = self._state, self._state.planned.get(step.id)
        if not (state.is_editable and now.status is StepStatus.PENDING):
            return now.shown.preview if now.shown else None
        # A diff shows the file's text, which a requester could otherwise read without any approval.
        if (
            call
            and call.step is step
            and self._rights.see_all
            and len(state.plan.steps) <= state.scope.policy.max_steps
        ):
            return call.preview()
        return None


def _pieces(value: Json) -> tuple[str | Reference, ...]:
    return tuple(split(value)) if isinstance(value, str) else (as_text(value, indent=2),)


def gist(step: Step) -> str:
    """The arguments in a line, so that a folded step still shows what it really does."""
    named = (as_text(v) if n == 0 else f"{k}={as_text(v)}" for n, (k, v) in enumerate(step.args.items()))
    return shorten(" ".join(named), 70)
