"""How people steer a tree search, and how the search receives their commands."""

from runs import projects
from runs.access import Right, require
from runs.actions.change import Change, change
from runs.actions.guards import require_workspace, typed_text, under_review, wrong_state
from runs.audit.ledger import Person
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.thoughts import Action, Steer, ThoughtStatus
from runs.errors import Conflict, NotFound, Refusal
from runs.models import EventKind, RunStatus
from runs.state.limits import require_daily_budget
from runs.state.searches import STEERING, RecordedSearch, inside_steps, may_accept, searches_of

_OUT = (ThoughtStatus.CUT, ThoughtStatus.PRUNED)


def _require_search(c: Change, person: Person, number: int, *statuses: StepStatus) -> None:
    require(person.user, Right.DECIDE, c.run)
    step = c.run.plan.by_id.get(number)
    tool = projects.scope_of(c.run).catalog.get(step.tool) if step else None
    if tool is None or not tool.thinks:
        raise NotFound("not_found", f"Run {c.run.pk} has no step {number} that searches.")
    if c.run.has_ended:
        raise wrong_state(c.run, "steered")
    status = c.run.steps.filter(number=number).values_list("status", flat=True).first() or StepStatus.PENDING
    if status not in statuses:
        raise Conflict("wrong_state", f"The search of step {number} cannot be steered: its status is {status}.")


def steer(person: Person, run_id: int, number: int, thought: int, action: Action, text: str = "") -> None:
    """Record a command for a search, which applies it once it has judged its current level."""
    with change(run_id, person) as c:
        _require_search(c, person, number, StepStatus.RUNNING)
        search = searches_of(c.run).get(number, RecordedSearch())
        thoughts = {each.id: each for each in search.as_shown()}
        if thought not in thoughts:
            raise NotFound("not_found", f"The search of step {number} has no thought {thought}.")
        if thoughts[thought].parent is None and action is not Action.ADD:
            raise Refusal("invalid_request", "That is the start of the search. A thought can only be added to it.")
        is_out = thoughts[thought].status in _OUT
        if (action is Action.REVIVE and not is_out) or (action is Action.PRUNE and is_out):
            raise Conflict(
                "wrong_state", f"Thought {thought} is {thoughts[thought].status}: there is nothing to {action}."
            )
        if action is Action.ACCEPT and not may_accept(c.run, number, thoughts[thought]):
            raise Conflict("wrong_state", f"Thought {thought} is not an answer that the checker has confirmed.")
        added = typed_text(text, "thought", required=True) if action is Action.ADD else None
        c.record(EventKind.THOUGHT_STEERED, {"step": number, "thought": thought, "action": action}, text=added)
        if action is Action.ACCEPT and search.is_held:
            c.record(EventKind.SEARCH_RELEASED, {"step": number})
            c.wake()


def hold(person: Person, run_id: int, number: int, *, held: bool | None = None, each_level: bool | None = None) -> None:
    """Hold or release a search. This can be set before it starts, since one with no model is over at once."""
    with change(run_id, person) as c:
        _require_search(c, person, number, StepStatus.PENDING, StepStatus.WAITING, StepStatus.RUNNING)
        search = RecordedSearch.of(inside_steps(c.run, *STEERING)[number])
        if each_level not in (None, search.holds_each_level):
            c.record(EventKind.SEARCH_STEPPING, {"step": number, "each_level": each_level})
        if held not in (None, search.is_held):
            c.record(EventKind.SEARCH_HELD if held else EventKind.SEARCH_RELEASED, {"step": number})
            if not held and c.run.status == RunStatus.RUNNING:
                c.wake()


def take_up(c: Change, number: int, point: int, *, level_end: bool, is_replay: bool) -> list[Steer] | None:
    """The commands that the search is to apply at this point, or None while it is held."""
    search = RecordedSearch.of(inside_steps(c.run, *STEERING)[number])
    # A replay must be told what the first pass was told, or it would make other calls and pay again.
    if is_replay or any(earlier >= point for earlier in search.taken) or any(later > point for later in search.held_at):
        return search.taken.get(point, [])
    is_decided = any(steer.action is Action.ACCEPT for steer in search.waiting)
    if level_end and search.holds_each_level and not is_decided and point not in search.held_at:
        c.record(EventKind.SEARCH_HELD, {"step": number, "point": point})
        return None
    if search.is_held:
        return None
    if search.waiting:
        c.record(EventKind.SEARCH_STEERED, {"step": number, "point": point, "count": len(search.waiting)})
    return search.waiting


def try_judge(person: Person, run_id: int, version: int, number: int) -> None:
    """Have a worker score the step's examples. The plan stays as it is, and comes back to review."""
    with change(run_id, person) as c:
        _require_search(c, person, number, StepStatus.PENDING)
        if not under_review(c.run, version, "tested").plan.by_id[number].args.get("examples"):
            raise Refusal("no_examples", f"Step {number} has no `examples`. Give it some good and some bad ones.")
        require_workspace(c.run, "tested")
        require_daily_budget()
        c.stop_preview()
        c.record(EventKind.JUDGE_REQUESTED, {"step": number, "version": version})
        c.move(RunStatus.PLANNING)
        c.wake()
