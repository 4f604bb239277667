"""Giving and revoking standing approvals."""

from collections.abc import Mapping, Sequence
from datetime import date, timedelta

from runs import projects
from runs.access import Right, require, why_not_approve_saved
from runs.actions.change import system_change
from runs.audit.ledger import Ledger, Person
from runs.engine.checks.tools import fingerprints
from runs.engine.policy.patterns import Patterns
from runs.engine.text import repair
from runs.engine.values import Json
from runs.errors import Blocked, Conflict, Forbidden, Refusal
from runs.models import EventKind, SavedPlan, StandingApproval
from runs.models.projects import stored_path
from runs.models.recurring import Terms
from runs.state.saved_plans import get_saved_plan, require_version_seen
from runs.state.standing_approvals import Proposal, get_standing_approval, given_for, late_steps, today

LONGEST = timedelta(days=366)
_MOST_PATHS = 100


def require_may_give(person: Person, saved: SavedPlan) -> None:
    require(person.user, Right.DECIDE, saved.project)
    if reason := why_not_approve_saved(person.user, saved.version, projects.policy_file(saved.project).policy):
        raise Forbidden("self_approval", reason)


def give_standing_approval(
    person: Person,
    plan_id: int,
    seen: int,
    inputs: Mapping[str, Json],
    until: date,
    paths: Sequence[str] = (),
    steps: Sequence[int] = (),
) -> StandingApproval:
    """It takes the place of this person's earlier ones for the same inputs."""
    saved = get_saved_plan(person.user, plan_id)
    require_may_give(person, saved)
    require_version_seen(saved, seen, "approved")
    proposal = Proposal.of(saved, inputs)
    if proposal.obstacle:
        raise Blocked(proposal.obstacle, proposal.report.findings)
    if not today() <= until <= today() + LONGEST:
        raise Refusal("invalid_request", f"Choose a last day from today to {today() + LONGEST} (UTC).")
    if others := set(steps) - late_steps(proposal.report.all):
        raise Refusal("invalid_request", f"Step {min(others)} has no late values to confirm. Leave it out of `steps`.")
    terms = Terms(
        document_hash=saved.version.document.hash,
        inputs=proposal.inputs,
        until=until,
        paths=_patterns(paths),
        steps=tuple(sorted(set(steps))),
        tools=fingerprints(proposal.plan.steps, proposal.scope),
        workspace=stored_path(saved.project.real_workspace),
    )
    with system_change(person) as ledger:
        require_version_seen(get_saved_plan(person.user, plan_id), seen, "approved")
        for earlier in (each for each in given_for(saved, terms.inputs) if each.user == person.user):
            record_revocation(ledger, earlier)
        approval = StandingApproval.objects.create(
            version=saved.version,
            user=person.user,
            source=ledger.keep(terms.model_dump(mode="json")),
            seq=ledger.chain.seq + 1,
            created_at=ledger.now,
        )
        # It must be the transaction's last event, which is the one that is signed.
        data = approval.named | {"until": until.isoformat()}
        ledger.record(EventKind.STANDING_GIVEN, data, title=saved.name, terms=approval.source)
    return approval


def _patterns(paths: Sequence[str]) -> tuple[str, ...]:
    lines = tuple(dict.fromkeys(filter(None, (repair(each).strip().removeprefix("./") for each in paths))))
    if len(lines) > _MOST_PATHS:
        raise Refusal("invalid_request", f"There are {len(lines):,} paths; the limit is {_MOST_PATHS}. Use patterns.")
    try:
        Patterns(lines)
    except ValueError as error:
        raise Refusal("invalid_request", f"The list of paths {error}.") from None
    return lines


def revoke_standing_approval(person: Person, approval_id: int) -> None:
    """Anyone who may decide in its project can. A run under way then asks before each further side effect."""
    with system_change(person) as ledger:
        approval = get_standing_approval(person.user, approval_id)
        require(person.user, Right.DECIDE, approval.version.saved_plan.project)
        if approval.is_revoked:
            raise Conflict("wrong_state", f"Standing approval {approval_id} has already been revoked.")
        record_revocation(ledger, approval)


def record_revocation(ledger: Ledger, approval: StandingApproval) -> None:
    approval.is_revoked = True
    approval.save(update_fields=["is_revoked"])
    ledger.record(EventKind.STANDING_REVOKED, approval.named, title=approval.version.saved_plan.name)
