"""Giving and revoking standing approvals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from runs import projects
from runs.access import Right, require, why_not_approve_saved
from runs.actions.change import system_change
from runs.audit.ledger import Ledger, Person
from runs.engine.checks.findings import Code, Report
from runs.engine.checks.plan import check_plan
from runs.engine.checks.tools import fingerprints
from runs.engine.plans.history import History
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan
from runs.engine.policy.patterns import Patterns
from runs.engine.text import repair
from runs.engine.toolkit.scope import Scope
from runs.engine.values import Json, JsonObject
from runs.errors import Blocked, Conflict, Forbidden, Refusal
from runs.models import EventKind, SavedPlan, StandingApproval
from runs.models.projects import stored_path
from runs.models.recurring import Terms
from runs.state.saved_plans import filled_version, get_saved_plan, refusing_faults, require_version_seen
from runs.state.standing_approvals import get_standing_approval, given_for, late_steps, today

LONGEST = timedelta(days=366)
_MOST_PATHS = 100


@dataclass(frozen=True)
class Proposal:
    """The plan that a standing approval would cover, as it would be today."""

    inputs: JsonObject
    plan: Plan
    report: Report
    scope: Scope

    @classmethod
    def of(cls, person: Person, saved: SavedPlan, inputs: Mapping[str, Json]) -> "Proposal":
        require(person.user, Right.DECIDE, saved.project)
        scope = projects.scope(saved.project).with_paths_cached()
        if reason := why_not_approve_saved(person.user, saved.version, scope.policy):
            raise Forbidden("self_approval", reason)
        values, filled = filled_version(saved.version, inputs, today())
        with refusing_faults():
            plan = read_plan(filled.plan)
        return cls(values, plan, check_plan(plan, scope, History()), scope)

    @property
    def obstacle(self) -> str | None:
        """Why no run could start under it. A file that is missing today may be there when it runs."""
        if blocking := next((f for f in self.report.all if f.blocks and f.code is not Code.MISSING_FILE), None):
            return f"The plan is blocked, and a standing approval overrides nothing. {blocking.with_step}"
        if self.scope.policy.preview == "off":
            return "A standing approval rests on a preview of each run, and the policy has switched previews off."
        return None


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
    require_version_seen(saved, seen, "approved")
    proposal = Proposal.of(person, saved, inputs)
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
