"""Adding to the policy file a line that was suggested for a run."""

from contextlib import suppress

from runs.access import Right, own_work, require
from runs.actions.change import system_change
from runs.actions.guards import require_workspace, wrong_state
from runs.actions.policy_history import record_policy, record_policy_in
from runs.actions.previews import request_preview
from runs.audit.ledger import Person
from runs.engine.toolkit.policy_editing import CannotEdit, add_to_policy
from runs.errors import Conflict, Forbidden, Refusal
from runs.state.policy_suggestions import PolicySuggestions
from runs.state.run_state import RunState, get_run

NO_OVERRIDES = "The policy lets nobody allow what it does not list, so only a change to the file itself can."


def allow(person: Person, run_id: int, key: str) -> None:
    """Whoever could override a finding may add its line. The request only picks one: it cannot say what is added."""
    run = get_run(person.user, run_id)
    require(person.user, Right.OVERRIDE, run)
    state = RunState(run)
    seen = state.scope.policy_file
    if not state.in_review:
        raise wrong_state(run, "used to change the policy")
    require_workspace(run, "used to change the policy")
    if seen.error:
        raise Conflict("policy_error", seen.error)
    if seen.policy.unlisted == "deny":
        raise Forbidden("forbidden", NO_OVERRIDES)
    if reason := own_work(person.user, run, seen.policy):
        raise Forbidden("self_approval", reason)
    if (suggestion := PolicySuggestions(state).find(key)) is None:
        message = "Nothing was added: the policy or the plan has changed since that line was shown. Look at it again."
        raise Conflict("stale_suggestion", message)
    not_tried = _not_tried(state)
    # An edit by hand that no worker has recorded yet must not appear as this person's.
    record_policy(run.project)
    # The file is written under the chain's lock, so that no worker records the change first, with no name.
    with system_change(person) as ledger:
        try:
            add_to_policy(run.project.policy, seen, suggestion)
        except CannotEdit as error:
            raise Conflict("policy_not_saved", f"Nothing was added. {error}") from None
        record_policy_in(ledger, run.project, for_run=run_id)
    _preview_what_was_not_tried(person, run_id, not_tried)


def _not_tried(state: RunState) -> set[int]:
    return set(state.preview.not_tried) if state.preview else set()


def _preview_what_was_not_tried(person: Person, run_id: int, before: set[int]) -> None:
    # The line is added whatever happens here, and the page offers a preview wherever one can be had.
    if before - _not_tried(RunState(get_run(person.user, run_id))):
        with suppress(Refusal):
            request_preview(person, run_id)
