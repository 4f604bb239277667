"""Making and ending grants, in a transaction that is open already."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import Literal

from runs.actions.change import Change, change, system_change
from runs.audit.ledger import SYSTEM, Actor, Ledger, timestamp
from runs.engine.checks.outside import CheckedCall
from runs.engine.grants.patterns import CallPattern
from runs.engine.grants.plan_lists import PlanLists
from runs.engine.policy.schema import Policy
from runs.errors import Conflict
from runs.models import EventKind, Grant, OutsideCall, Run, User
from runs.state.grants import loaded, not_ended


def chain_of(grant: Grant, actor: Actor) -> AbstractContextManager[Ledger]:
    """Lock the chain that has the grant's events."""
    return change(grant.run_id, actor) if grant.run_id else system_change(actor)


def for_run(run: Run) -> Grant:
    """A grant that has no pattern yet."""
    return Grant(project=run.project, owner=run.requester, run=run, stored_workspace=run.stored_workspace)


def record_grant(ledger: Ledger, grant: Grant, pattern: CallPattern, givers: Sequence[User], policy: Policy) -> None:
    grant.tool, grant.source, grant.created_at = pattern.tool, ledger.keep(pattern.model_dump(mode="json")), ledger.now
    grant.save()
    grant.givers.set(givers)
    data = grant.named | {"approvers": [each.username for each in givers], "needed": policy.approvals}
    data |= {"expires_at": grant.expires_at and timestamp(grant.expires_at), "plan_call": grant.plan_call}
    ledger.record(EventKind.GRANT_GIVEN, data, pattern=grant.source)


def record_revocation(ledger: Ledger, grant: Grant, because: Literal["new_plan", "restore"] | None = None) -> None:
    grant.is_revoked = True
    grant.save(update_fields=["is_revoked"])
    ledger.record(EventKind.GRANT_REVOKED, grant.named | {"because": because})


def grant_plan(c: Change, call: OutsideCall, checked: CheckedCall, givers: Sequence[User]) -> None:
    """For a plan that these people have allowed: its paths and commands take the place of an earlier plan's."""
    for earlier in c.run.grants.filter(plan_call__isnull=False, is_revoked=False).order_by("pk"):
        record_revocation(c, earlier, "new_plan")
    for pattern in PlanLists.of(checked.args, checked.call.tool, checked.scope).patterns():
        grant = for_run(c.run)
        grant.plan_call = call.number
        record_grant(c, grant, pattern, givers, checked.scope.policy)


def revoke_restored_grants() -> list[str]:
    """Any of them may have been revoked since the backup. Returns what to tell the person who restores."""
    grants = list(loaded(Grant.objects.filter(not_ended())))
    for grant in grants:
        with suppress(Conflict), chain_of(grant, SYSTEM) as ledger:
            record_revocation(ledger, grant, "restore")
    # A chain that does not verify takes no event, but its grants must end all the same.
    Grant.objects.filter(not_ended()).update(is_revoked=True)
    return [f"Grants that are revoked, to be given again if they are still wanted: {len(grants):,}."] if grants else []
