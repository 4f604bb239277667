"""Each step as the Plan tab shows it."""

from collections import Counter
from dataclasses import dataclass, replace

from runs.access import Rights
from runs.engine.checks.calls import Call
from runs.engine.checks.findings import Code, Finding
from runs.engine.plans.diff import PlanDiff
from runs.engine.plans.graph import Graph
from runs.engine.plans.references import Reference, split
from runs.engine.plans.schema import Step
from runs.engine.policy.schema import Effect
from runs.engine.schedule import StepStatus
from runs.engine.toolkit.preview import Preview
from runs.engine.values import Json, as_text, shorten
from runs.queries.fields import Field, fields_of
from runs.queries.runs import RunState, StepState
from runs.queries.usage import Spend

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
    fix: Field | None = None  # a flagged argument can be corrected where it stands


@dataclass(frozen=True)
class Card:
    key: str  # the step's id, unless a blocked plan uses that twice
    run: int
    step: Step
    gist: str
    tone: str
    badges: tuple[tuple[str, str], ...]
    arguments: tuple[Argument, ...]
    findings: tuple[Finding, ...]  # those that belong to no one argument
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
    graph, uses = Graph(state.plan), Counter(step.id for step in state.plan.steps)
    changes = {change.step: change.kind for change in diff.steps if state.in_review}
    findings: dict[int | None, list[Finding]] = {}
    for finding in state.report.findings:
        findings.setdefault(finding.step, []).append(finding)
    return [
        _card(
            state,
            rights,
            graph,
            step,
            findings.get(step.id, []),
            changes.get(step.id),
            None if uses[step.id] == 1 else n,
        )
        for n, step in enumerate(state.plan.steps)
    ]


def _card(
    state: RunState,
    rights: Rights,
    graph: Graph,
    step: Step,
    findings: list[Finding],
    change: str | None,
    twin: int | None,
) -> Card:
    now, tool = state.step(step.id), state.scope.catalog.get(step.tool)
    changes_world = state.scope.has_side_effect(step.tool)
    can_edit = state.in_review and rights.edit
    blocking = [f for f in findings if f.blocks and f not in state.overridden]
    if now.status is not StepStatus.PENDING:
        findings = [f for f in findings if f.effect is not Effect.CONFIRM]
    fields = {field.name: field for field in fields_of(tool, step.args)}
    arguments = []
    for name, field in fields.items():
        own = tuple(f for f in findings if f.field == f"args.{name}")
        if own or name in step.args:
            fix = field if can_edit and twin is None and any(f in blocking for f in own) else None
            arguments.append(Argument(name, _pieces(step.args.get(name, "")), own, fix))
    placed = {f"args.{name}" for name in fields}
    output = as_text(now.output, indent=2) if now.output is not None else ""
    asks = now.status in (StepStatus.WAITING, StepStatus.UNKNOWN)

    badges = [(change.capitalize(), "green" if change == "added" else "accent")] if change else []
    if changes_world:
        badges.append(
            ("Changes a file" if tool and tool.strict_paths and "path" in fields else "Has a side effect", "amber")
        )
    if blocking:
        badges.append(("Blocked" if any(f.effect is Effect.DENY for f in blocking) else "Needs an override", "red"))
    elif any(f.blocks for f in findings):
        badges.append(("Overridden", "amber"))
    status = _STATUS_BADGES.get(now.status)
    return Card(
        key=str(step.id) if twin is None else f"{step.id}-{twin}",
        run=state.run.pk,
        step=step,
        gist=gist(step),
        tone="red" if blocking else status[1] if status else "amber" if changes_world else "grey",
        badges=(*badges, *filter(None, [status])),
        arguments=tuple(arguments),
        findings=tuple(f for f in findings if f.field not in placed),
        preview=_preview(state, rights, step, now),
        state=replace(now, output=output[:_OUTPUT_SHOWN]),
        output_is_longer=len(output) > _OUTPUT_SHOWN,
        progress=state.progress.get(step.id, "") if now.status is StepStatus.RUNNING else "",
        spend=state.spend_of(step.id),
        is_open=bool(blocking) or (now.status is StepStatus.PENDING and bool(changes_world or findings)),
        can_edit=can_edit and twin is None,
        needs_json=can_edit and any(f.code in (Code.INVALID_PLAN, Code.DUPLICATE_ID) for f in findings),
        used_by=tuple(graph.needed_by[step.id]),
        also_skipped=tuple(graph.after([step.id])) if asks and not state.run.has_ended else (),
        rights=rights,
        run_has_ended=state.run.has_ended,
    )


def _pieces(value: Json) -> tuple[str | Reference, ...]:
    return tuple(split(value)) if isinstance(value, str) else (as_text(value, indent=2),)


def gist(step: Step) -> str:
    """The arguments in a line, so that a folded step still shows what it really does."""
    named = (as_text(v) if n == 0 else f"{k}={as_text(v)}" for n, (k, v) in enumerate(step.args.items()))
    return shorten(" ".join(named), 70)


def _preview(state: RunState, rights: Rights, step: Step, now: StepState) -> Preview | None:
    if now.shown:
        return now.shown.preview
    # A diff shows the file's text, which a requester could otherwise read without any approval.
    if state.in_review and rights.see_all and state.scope.has_side_effect(step.tool):
        return Call.planned(step, state.scope).preview()
    return None
