"""What people do with a run that has started."""

from collections.abc import Mapping
from enum import StrEnum

from runs import projects
from runs.access import Right, own_work, require, why_not_confirm
from runs.actions.change import Change, change
from runs.actions.guards import require_seen, require_workspace, typed_text, wrong_state
from runs.actions.versions import groups_data
from runs.audit.ledger import Person
from runs.engine.plans.graph import Graph
from runs.engine.plans.status import StepStatus
from runs.errors import Conflict, Forbidden, NotFound, Refusal
from runs.models import Attempt, EventKind, Run, RunStatus, Step
from runs.state.items import item_rows
from runs.state.run_state import get_run


class Decision(StrEnum):
    CONFIRM = "confirm"
    REJECT = "reject"
    SKIP = "skip"
    DONE = "done"
    RETRY = "retry"


_CHOICES = {
    StepStatus.WAITING: (Decision.CONFIRM, Decision.SKIP, Decision.REJECT),
    StepStatus.UNKNOWN: (Decision.DONE, Decision.RETRY, Decision.SKIP),
}


def cancel(person: Person, run_id: int, comment: str = "") -> None:
    with change(run_id, person) as c:
        require(person.user, Right.EDIT, c.run)
        if c.run.has_ended:
            raise wrong_state(c.run, "cancelled")
        c.record(EventKind.RUN_CANCELLED, comment=typed_text(comment, "comment") or None)
        c.end(RunStatus.CANCELLED)


def pause(person: Person, run_id: int, comment: str = "") -> None:
    """Stop new steps from starting. Those under way finish (a search, only its level), and then the run waits."""
    with change(run_id, person) as c:
        require(person.user, Right.DECIDE, c.run)
        if c.run.is_paused:
            raise Conflict("wrong_state", f"Run {run_id} is already paused.")
        if c.run.status not in (RunStatus.RUNNING, RunStatus.WAITING) or not (c.run.version or c.run.is_external):
            raise wrong_state(c.run, "paused")
        c.run.is_paused = True
        c.record(EventKind.RUN_PAUSED, comment=typed_text(comment, "comment") or None)
        if c.run.status == RunStatus.RUNNING and not c.run.steps.filter(status=StepStatus.RUNNING).exists():
            c.move(RunStatus.WAITING)
        elif c.run.steps.filter(status=StepStatus.RUNNING, is_held=True).exists():
            c.wake()  # a held search would never finish, so a worker puts it back among the steps to come


def resume(person: Person, run_id: int, comment: str = "", seen: int | None = None) -> None:
    """Let a paused run go on. Its approval still holds, because any edit would have sent it back to review."""
    with change(run_id, person) as c:
        require(person.user, Right.DECIDE, c.run)
        if not c.run.is_paused:
            raise Conflict("wrong_state", f"Run {run_id} is not paused: its status is {c.run.status}.")
        require_seen(c.run, seen, "resumed")
        require_workspace(c.run, "resumed")
        c.run.is_paused, c.run.crashes = False, 0
        c.record(EventKind.RUN_RESUMED, comment=typed_text(comment, "comment") or None)
        c.move(RunStatus.RUNNING)
        c.wake()


def decide(
    person: Person,
    run_id: int,
    number: int,
    attempt: int,
    decision: Decision,
    comment: str = "",
    seen: int | None = None,
    item: int | None = None,
) -> None:
    """Decide on a step or, with `item`, on that one item of a loop."""
    run = get_run(person.user, run_id)
    require(person.user, Right.DECIDE, run)
    require_seen(run, seen, "decided")
    as_found, asked = _waiting_step(run, number, attempt, decision, item)
    # Whatever the step did or did not write, the person has now seen it, so it is no drift.
    is_in_doubt = as_found.status == StepStatus.UNKNOWN and run.is_workspace_served
    file_hashes = projects.scope_of(run).workspace.states(asked.resolved.files) if is_in_doubt else {}
    with change(run_id, person) as c:
        require_seen(c.run, seen, "decided")
        step, asked = _waiting_step(c.run, number, attempt, decision, item)
        if step.status != as_found.status:
            raise Conflict("stale_attempt", f"Step {number} has run since you looked. See how it stands now.")
        if decision is not Decision.REJECT:
            require_workspace(c.run, "continued")
        data = step.named | {"attempt": attempt}
        note = typed_text(comment, "comment") or None
        if decision in (Decision.CONFIRM, Decision.RETRY):
            _may_let_run(c, person)
        if file_hashes:
            asked.file_hashes = c.keep(file_hashes)
            asked.save(update_fields=["file_hashes"])
        match decision:
            case Decision.CONFIRM:
                _confirm(c, person, step, asked, note)
            case Decision.REJECT:
                c.record(EventKind.STEP_REJECTED, data, comment=note)
                c.end(RunStatus.REJECTED)
            case Decision.SKIP:
                c.record(EventKind.STEP_SKIPPED, data, comment=note, files=asked.file_hashes)
                _set(c, step, StepStatus.SKIPPED)
                if not item:
                    _skip_dependents(c, number)
            case Decision.DONE | Decision.RETRY:
                c.record(EventKind.STEP_SETTLED, data | {"decision": decision}, comment=note, files=asked.file_hashes)
                _set(c, step, StepStatus.SUCCEEDED if decision is Decision.DONE else StepStatus.PENDING)
        if item:
            _let_loop_go_on(c, number)
        _go_on(c)


def _let_loop_go_on(c: Change, number: int) -> None:
    """A loop that stopped for its unknown items goes on once the last of them is settled."""
    # Its attempt is not on a draft if a restore has put the loop as a whole in doubt.
    loop = c.run.steps.filter(number=number, status=StepStatus.UNKNOWN, attempt__on_draft=True).first()
    if loop and not _unknown_items(c.run, number):
        _set(c, loop, StepStatus.CANCELLED if c.run.has_ended else StepStatus.PENDING)


def _unknown_items(run: Run, number: int) -> dict[int, Step]:
    rows = item_rows(run).filter(number=number, status=StepStatus.UNKNOWN).select_related("attempt")
    return {row.item: row for row in rows.order_by("item")}


def confirm_together(
    person: Person, run_id: int, attempts: Mapping[int, int], comment: str = "", seen: int | None = None
) -> None:
    """Confirm these waiting steps, each at the attempt that the person saw. If one cannot be, none is."""
    with change(run_id, person) as c:
        require(person.user, Right.DECIDE, c.run)
        require_seen(c.run, seen, "confirmed")
        if not attempts:
            raise Refusal("invalid_request", "Name at least one step to confirm.")
        waiting = [_waiting_step(c.run, number, attempts[number], Decision.CONFIRM) for number in sorted(attempts)]
        require_workspace(c.run, "continued")
        note = typed_text(comment, "comment") or None
        _may_let_run(c, person)
        for step, asked in waiting:
            _confirm(c, person, step, asked, note)
        _go_on(c)


def _confirm(c: Change, person: Person, step: Step, asked: Attempt, note: str | None) -> None:
    """A step that waits for several groups goes on waiting until someone from each has confirmed it."""
    user, groups = person.user, asked.awaited_groups
    if reason := why_not_confirm(user.groups, groups):
        raise Forbidden("not_in_group", f"Step {step.number} was not confirmed. {reason}")
    asked.awaited_groups = [group for group in groups if group not in user.groups]
    asked.confirmed_by = None if asked.awaited_groups else user
    asked.save(update_fields=["confirmed_by", "awaited_groups"])
    data = {"step": step.number, "attempt": asked.number} | groups_data(groups, user, asked.awaited_groups)
    c.record(EventKind.STEP_CONFIRMED, data, call=asked.call, comment=note)
    if asked.confirmed_by:
        _set(c, step, StepStatus.PENDING)


def _go_on(c: Change) -> None:
    c.run.crashes = 0  # a person has looked, so the count starts again
    if c.run.status == RunStatus.WAITING and not c.run.is_paused:
        c.move(RunStatus.RUNNING)
    if c.run.status == RunStatus.RUNNING:
        c.wake()


def _waiting_step(
    run: Run, number: int, attempt: int, decision: Decision, item: int | None = None
) -> tuple[Step, Attempt]:
    if number not in run.plan.by_id:
        raise NotFound("not_found", f"Run {run.pk} has no step {number}.")
    step, name = run.steps.select_related("attempt").filter(number=number).first(), f"Step {number}"
    unknown = _unknown_items(run, number) if run.plan.by_id[number].is_loop else {}
    if item is not None:
        step, name = unknown.get(item), f"Item {item} of step {number}"
        if step is None:
            raise Conflict("wrong_state", f"{name} needs no decision. Only an item whose outcome is unknown does.")
    elif unknown:
        listed = ", ".join(map(str, unknown))
        raise Conflict("wrong_state", f"{name} is a loop. Decide on each item whose outcome is unknown: {listed}.")
    status = StepStatus(step.status) if step else StepStatus.PENDING
    if step is None or step.attempt is None or status not in _CHOICES:
        raise Conflict("wrong_state", f"{name} needs no decision: its status is {status}.")
    if step.attempt.number != attempt:
        raise Conflict("stale_attempt", f"{name} has been asked again since you looked. See its new values.")
    if decision not in _CHOICES[status]:
        raise Conflict("wrong_state", f"{name} is {status}. Choose one of: {', '.join(_CHOICES[status])}.")
    return step, step.attempt


def _may_let_run(c: Change, person: Person) -> None:
    if c.run.has_ended:
        raise wrong_state(c.run, "continued")
    policy_file = projects.policy_file(c.run.project)
    if policy_file.error:
        raise Conflict("policy_error", policy_file.error)
    if reason := own_work(person.user, c.run, policy_file.policy):
        raise Forbidden("self_approval", reason)


def _set(c: Change, step: Step, status: StepStatus) -> None:
    step.status, step.error = status, None
    step.finished_at = None if status is StepStatus.PENDING else c.now
    step.save()


def _skip_dependents(c: Change, number: int) -> None:
    later = c.run.steps.filter(status=StepStatus.PENDING, number__in=Graph(c.run.plan).after([number]))
    for each in later.order_by("number").values_list("number", flat=True):
        c.record(EventKind.STEP_SKIPPED, {"step": each, "because": number})
    later.update(status=StepStatus.SKIPPED, finished_at=c.now)
