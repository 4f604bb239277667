"""How people steer a tree search, and how the search receives their commands."""

from runs import projects
from runs.access import Right, require
from runs.actions.change import Change, change
from runs.actions.guards import require_workspace, typed_text, under_review, wrong_state
from runs.audit.ledger import Person
from runs.engine.plans.status import StepStatus
from runs.engine.toolkit.thoughts import Action, Steer
from runs.engine.trees.steering import Refused
from runs.errors import Conflict, NotFound, Refusal
from runs.models import EventKind, RunStatus
from runs.state.limits import require_daily_budget
from runs.state.searches import RecordedSearch


def _require_search(c: Change, person: Person, number: int, *statuses: StepStatus) -> None:
    require(person.user, Right.DECIDE, c.run)
    step = c.run.plan.by_id.get(number)
    tool = projects.scope_of(c.run).catalog.get(step.tool) if step else None
    if tool is None or not tool.thinks:
        raise NotFound("not_found", f"Run {c.run.pk} has no step {number} that searches.")
    if c.run.has_ended:
        raise wrong_state(c.run, "steered")
    status = c.run.steps.filter(number=number).values_list("status", flat=True).first() or StepStatus.PENDING
    if status not in statuses and status == StepStatus.PENDING and c.run.is_paused:
        raise Conflict("wrong_state", f"Run {c.run.pk} is paused. Resume it to steer the search of step {number}.")
    if status not in statuses:
        raise Conflict("wrong_state", f"The search of step {number} cannot be steered: its status is {status}.")


def steer(person: Person, run_id: int, number: int, thought: int, action: Action, text: str = "") -> None:
    """Record a command, which the search takes up at the end of its level. One that would do nothing is refused."""
    with change(run_id, person) as c:
        _require_search(c, person, number, StepStatus.RUNNING)
        search = RecordedSearch.of(c.run, number)
        if search.tree is None or thought not in search.tree.thoughts:
            raise NotFound("not_found", f"The search of step {number} has no thought {thought}.")
        if search.tree.thoughts[thought].parent is None and action is not Action.ADD:
            raise Refusal("invalid_request", "That is the start of the search. A thought can only be added to it.")
        if obstacle := search.obstacle(action, thought):
            raise Conflict("wrong_state", obstacle)
        added = None
        if action is Action.ADD:
            added = typed_text(text, "thought", required=True)
            try:
                search.tree.check_text(thought, added)
            except Refused as refusal:
                raise Refusal("invalid_request", f"The thought was not added. {refusal}") from None
        c.record(EventKind.THOUGHT_STEERED, {"step": number, "thought": thought, "action": action}, text=added)
        if action is Action.ACCEPT and search.is_held:
            _release(c, number)


def hold(person: Person, run_id: int, number: int, *, held: bool | None = None, each_level: bool | None = None) -> None:
    """Hold or release a search. This can be set before it starts, since one with no model is over at once."""
    with change(run_id, person) as c:
        _require_search(c, person, number, StepStatus.PENDING, StepStatus.WAITING, StepStatus.RUNNING)
        search = RecordedSearch.of(c.run, number, with_thoughts=False)
        is_running = c.run.steps.filter(number=number, status=StepStatus.RUNNING).exists()
        if held and is_running and (search.has_ended or search.is_decided):
            raise Conflict("wrong_state", f"The search of step {number} has ended.")
        if each_level not in (None, search.holds_each_level):
            c.record(EventKind.SEARCH_STEPPING, {"step": number, "each_level": each_level})
        if held and not search.is_held:
            c.record(EventKind.SEARCH_HELD, {"step": number})
        elif held is False and search.is_held:
            _release(c, number)


def _release(c: Change, number: int) -> None:
    c.record(EventKind.SEARCH_RELEASED, {"step": number})
    c.run.steps.filter(number=number).update(is_held=False)
    if c.run.status == RunStatus.RUNNING:
        c.wake()


def take_up(
    c: Change, number: int, point: int, *, level_end: bool, is_last: bool, is_replay: bool
) -> list[Steer] | None:
    """The commands that the search is to apply at this point, or None if it must stop for a hold or a pause."""
    search = RecordedSearch.of(c.run, number, with_thoughts=False)
    # A replay must be told what the first pass was told, or it would make other calls and pay again.
    is_passed = any(earlier >= point for earlier in search.taken) or any(later > point for later in search.held_at)
    if is_replay or is_passed or search.has_ended:
        return search.taken.get(point, [])
    is_due = level_end and search.holds_each_level and point not in search.held_at
    is_held = (search.is_held or is_due) and not search.is_decided
    c.run.steps.filter(number=number).exclude(is_held=is_held).update(is_held=is_held)
    if is_held and not (search.is_held and search.stands_still):
        c.record(EventKind.SEARCH_HELD, {"step": number, "point": point})
    if is_held or c.run.is_paused:
        return None
    if search.waiting:
        c.record(EventKind.SEARCH_STEERED, {"step": number, "point": point, "count": len(search.waiting)})
    elif is_last:
        c.record(EventKind.SEARCH_ENDED, {"step": number})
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
