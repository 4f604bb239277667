"""What a run's page says about its alternative plans: their tree, their ranking, and their comparison."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from django.urls import reverse

from runs import installation
from runs.access import Rights
from runs.engine.planners.alternatives import FEWEST, MOST
from runs.engine.plans.schema import Step
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Effect, Policy
from runs.engine.toolkit.thoughts import Thought, ThoughtStatus
from runs.engine.values import JsonObject, counted
from runs.models import Progress
from runs.state.alternatives import (
    UNDER_WAY,
    Alternatives,
    AlternativeState,
    alternative_of_preview,
    forecast,
    why_not_choose,
)
from runs.state.alternatives import AlternativeStatus as Status
from runs.state.run_state import RunState, title_of
from runs.state.step_state import StepState
from runs.web.presenters.files import FileList, file_list
from runs.web.presenters.flags import Badge
from runs.web.presenters.outputs import Terminal, terminal_of
from runs.web.presenters.story import steps_so_far

_BADGES: dict[Status, Badge] = {
    Status.WRITING: ("Being written", "accent"),
    Status.PREVIEWING: ("Previewing", "accent"),
    Status.CHECKING: ("Checking", "accent"),
    Status.PASSED: ("Passed", "green"),
    Status.FAILED: ("Failed", "red"),
    Status.BLOCKED: ("Blocked", "red"),
    Status.MERGED: ("Merged", "grey"),
    Status.PRUNED: ("Pruned", "grey"),
    Status.UNWRITTEN: ("No plan", "grey"),
    Status.STOPPED: ("Stopped", "grey"),
}
_STEP_BADGES: dict[StepStatus, Badge] = {
    StepStatus.RUNNING: ("Running", "accent"),
    StepStatus.FAILED: ("Failed", "red"),
}
_NOT_TRIED = ("Not tried", "grey")


@dataclass(frozen=True)
class Line:
    """One alternative in the ranking."""

    number: int
    title: str
    rank: int | None
    badge: Badge
    remark: str  # why it has its rank, or why it has none
    size: str
    changes_tests: bool
    is_chosen: bool
    can_prune: bool


def _title(each: AlternativeState) -> str:
    return f"Plan {each.number}: " + (f"Mends plan {each.parent}" if each.parent else each.angle)


def _remark(each: AlternativeState, every: Alternatives) -> str:
    if each.pruned_by:
        return f"Pruned by {each.pruned_by}."
    if each.same_as:
        return f"It is the same as plan {each.same_as}."
    return each.error or ("" if every.is_searching else each.reason)


def _size(each: AlternativeState) -> str:
    if (measure := each.measure) is None:
        return ""
    lines = f"+{measure.added:,} \N{MINUS SIGN}{measure.removed:,}"
    parts = [counted(measure.files, "file"), lines] if measure.files else []
    parts += [f"{counted(len(measure.not_tried), 'step')} not tried"] if measure.not_tried else []
    return ", ".join(parts) or "no change"


def line_of(each: AlternativeState, every: Alternatives, rights: Rights) -> Line:
    left = [other for other in every.items if other.rank or other.status in UNDER_WAY]
    leaves_one = any(each.number not in (other.number, other.parent) for other in left)
    return Line(
        each.number,
        _title(each),
        None if every.is_searching else each.rank,
        _BADGES[each.status],
        _remark(each, every),
        _size(each),
        bool(each.measure and each.measure.changed_tests),
        each is every.chosen,
        every.is_searching and rights.decide and each in left and leaves_one,
    )


def thoughts(state: RunState, every: Alternatives) -> list[Thought]:
    """The alternatives as a tree. The leading path goes to the chosen one, or else to the best so far."""
    leader = every.chosen or next((each for each in every.items if each.rank == 1 and every.passed), None)
    best, mended = [leader.number, leader.parent] if leader else [], {each.parent for each in every.items}
    root = ThoughtStatus.BEST if best else ThoughtStatus.KEPT
    return [
        Thought(id=0, parent=None, depth=0, text=title_of(state.run), state="the task", status=root),
        *(
            Thought(
                id=each.number,
                parent=each.parent or 0,
                depth=2 if each.parent else 1,
                text=_title(each),
                state=_size(each),
                score=int(each.status is Status.PASSED),
                verdict=_BADGES[each.status][0].lower(),
                why=(each.plan and each.plan.explanation) or "",
                status=ThoughtStatus.BEST if each.number in best else _thought_status(each, mended),
                reason=_remark(each, every),
            )
            for each in every.items
        ),
    ]


def _thought_status(each: AlternativeState, mended: Collection[int | None]) -> ThoughtStatus:
    if each.status in UNDER_WAY:
        return ThoughtStatus.OPEN
    if each.status is Status.PRUNED:
        return ThoughtStatus.PRUNED
    return ThoughtStatus.KEPT if each.status is Status.PASSED or each.number in mended else ThoughtStatus.CUT


def _summary(state: RunState, every: Alternatives) -> JsonObject:
    run, chosen = state.run, every.chosen
    return {
        "run": run.pk,
        "wanted": run.wanted_plans,
        "check": every.check,
        "policy": state.scope.policy,
        "forecast": None if every.items or run.has_ended else forecast(run.wanted_plans, state.scope.policy),
        "is_searching": every.is_searching,
        "tried": sum(each.rank is not None for each in every.items),
        "passed": every.passed,
        "chosen": chosen and chosen.number,
        "chooser": chosen and chosen.chosen_as and chosen.chosen_as.author,
        "changed_tests": chosen.measure.changed_tests if chosen and chosen.measure else (),
        "has_moved_on": chosen is not None and state.in_review and alternative_of_preview(run) is None,
        "thoughts_url": reverse("alternatives", args=[run.pk]) + "/",
    }


def ranking(state: RunState, rights: Rights) -> JsonObject:
    """For the Plan tab, until a version has been approved."""
    run = state.run
    if run.wanted_plans == 1 or run.has_ended or why_not_choose(run):
        return {}
    every = Alternatives(run, state.scope)
    tree = thoughts(state, every) if every.is_searching and every.items else None
    lines = [line_of(each, every, rights) for each in every.by_rank]
    written = {each.number: _being_written(state, each) for each in every.items}
    return _summary(state, every) | {"thoughts": tree, "lines": [(line, written[line.number]) for line in lines]}


def _being_written(state: RunState, each: AlternativeState) -> list[str]:
    text = state.progress.get(Progress.of_alternative(each.number), "") if each.status is Status.WRITING else ""
    return steps_so_far(text)


@dataclass(frozen=True)
class Outcome:
    """How a step or the check has ended on a draft."""

    badge: Badge
    terminal: Terminal | None
    error: str

    @classmethod
    def of(cls, step: StepState, success: str = "Worked") -> "Outcome":
        terminal = terminal_of(step.output)
        # A command's error quotes its output after the first line, and the terminal shows that.
        error = (step.error or "").partition("\n")[0]
        badges = _STEP_BADGES | {StepStatus.SUCCEEDED: (success, "green")}
        return cls(badges.get(step.status, _NOT_TRIED), terminal, error if terminal else step.error or "")


@dataclass(frozen=True)
class Column:
    """One alternative in the comparison."""

    line: Line
    explanation: str
    being_written: list[str]
    steps: list[tuple[Step, Outcome]]
    remarks: list[tuple[str, str]]  # each with the effect whose colour it has
    check: Outcome | None
    files: FileList | None
    cost_usd: float | None
    calls: int
    can_choose: bool


def comparison(state: RunState, rights: Rights) -> JsonObject:
    run, every = state.run, Alternatives(state.run, state.scope)
    is_open = state.in_review and not state.workspace_notice and not why_not_choose(run)
    shown = [each for each in every.by_rank if each.rank or each.status in (*UNDER_WAY, Status.STOPPED)]
    return _summary(state, every) | {
        "version": run.version and run.version.number,
        "thoughts": thoughts(state, every) if every.items else None,
        "columns": [_column(state, each, every, rights, is_open=is_open) for each in shown] if rights.see_all else [],
        "lines": [(line_of(e, every, rights), []) for e in every.by_rank if e not in shown or not rights.see_all],
    }


def _column(state: RunState, each: AlternativeState, every: Alternatives, rights: Rights, *, is_open: bool) -> Column:
    plan, preview = each.plan, each.preview
    is_usable = each.rank is not None and each.status is not Status.BLOCKED
    return Column(
        line_of(each, every, rights),
        (plan and plan.explanation) or "",
        _being_written(state, each),
        [(step, Outcome.of(preview.step(step.id))) for step in plan.steps] if plan and preview else [],
        list(_remarks(each, is_open=is_open)),
        Outcome.of(each.check, "Passed") if every.check and each.check else None,
        files_of(state, each),
        each.spend.cost_usd,
        each.spend.calls,
        is_open and rights.decide and is_usable and each.chosen_as != state.run.version,
    )


def _remarks(each: AlternativeState, *, is_open: bool) -> Iterator[tuple[str, str]]:
    if each.measure is None or each.plan is None:
        return
    yield from ((finding.with_step, finding.effect) for finding in each.measure.findings)
    yield from ((f"It leaves out: {part}", Effect.WARN) for part in each.plan.left_out)
    yield from ((cut, Effect.WARN) for cut in each.measure.cuts)
    for number in each.measure.not_tried:
        yield f"Step {number} can change files, and was not tried, so it is in no diff or check.", Effect.WARN
    yield from ((f"It changes `{path}`, which the tests rest on.", Effect.WARN) for path in each.measure.changed_tests)
    if is_open and each.is_stale:
        yield "Its files have changed since, so its preview no longer holds.", Effect.WARN


def files_of(state: RunState, each: AlternativeState, page: int | None = None) -> FileList | None:
    if each.preview is None or not each.preview.changes.items:
        return None
    url = reverse("alternative_files", args=[state.run.pk, each.number])
    return file_list(state.run, each.preview.changes, state.scope, url, page=page, prefix=f"plan-{each.number}-")


def offer(policy: Policy) -> JsonObject:
    """For the task box: what each number of plans is likely to take."""
    counts = range(FEWEST, MOST + 1) if installation.has_model() else ()
    return {"forecasts": [(count, forecast(count, policy)) for count in counts], "most_usd": policy.max_cost_usd}
