"""Grants as they stand: whether each counts, and which one covers a call."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from django.db.models import Q, QuerySet
from django.utils import timezone

from runs import projects
from runs.access import Missing, missing_approvals, visible_grants, why_not_grant
from runs.engine.checks.outside import CheckedCall
from runs.engine.grants.patterns import CallPattern
from runs.engine.policy.schema import Policy
from runs.errors import NotFound
from runs.models import Grant, OutsideCall, Run, User
from runs.models.projects import path_from
from runs.models.runs import LIVE
from runs.state.events import if_kept
from runs.state.outside_calls import repeated_unknown, why_barred
from runs.state.plan_documents import has_document_under_review


class GrantStatus(StrEnum):
    ACTIVE = "active"
    NEEDS_APPROVAL = "needs_approval"
    VOID = "void"  # its project has another workspace or is archived, or its pattern has been removed from the record
    EXPIRED = "expired"  # its last day has passed, or its run has ended
    REVOKED = "revoked"


@dataclass(frozen=True)
class GrantState:
    """Nothing of this is stored, so a change of rights or of the policy takes effect at once."""

    grant: Grant
    policy: Policy

    @classmethod
    def of(cls, grant: Grant) -> "GrantState":
        return cls(grant, projects.policy_file(grant.project).policy)

    @cached_property
    def pattern(self) -> CallPattern | None:
        return if_kept(CallPattern, self.grant.source.value)

    @cached_property
    def givers(self) -> list[User]:
        """Those who could still give it."""
        return [user for user in self._everyone if not self.why_barred(user)]

    @property
    def giver_names(self) -> list[str]:
        return [user.username for user in self.givers]

    @property
    def former_givers(self) -> list[User]:
        return [user for user in self._everyone if user not in self.givers]

    @cached_property
    def _everyone(self) -> list[User]:
        return sorted(self.grant.givers.all(), key=lambda user: user.username)

    def why_barred(self, user: User) -> str | None:
        return why_not_grant(user, self.grant.run or self.grant.project, self.grant.owner, self.policy)

    @property
    def missing(self) -> Missing:
        return missing_approvals(self.policy, [], self.givers)

    @property
    def has_ended(self) -> bool:
        return self.status in (GrantStatus.EXPIRED, GrantStatus.REVOKED)

    @cached_property
    def status(self) -> GrantStatus:
        grant = self.grant
        if grant.is_revoked:
            return GrantStatus.REVOKED
        if (grant.run and grant.run.has_ended) or (grant.expires_at and grant.expires_at <= timezone.now()):
            return GrantStatus.EXPIRED
        if self.why_void:
            return GrantStatus.VOID
        return GrantStatus.NEEDS_APPROVAL if self.missing else GrantStatus.ACTIVE

    @property
    def why_void(self) -> str | None:
        grant = self.grant
        if self.pattern is None:
            return "Its pattern has been removed from the record."
        if grant.project.is_archived:
            return "Its project is archived."
        if grant.run is None and not grant.project.has_workspace(path_from(grant.stored_workspace)):
            return "It was given while the project had another workspace."
        return None


def loaded(grants: QuerySet[Grant]) -> QuerySet[Grant]:
    whole = grants.select_related("source", "project", "owner", "run__project")
    return whole.prefetch_related("givers").order_by("pk")


def not_ended() -> Q:
    return Q(Q(run__status__in=LIVE) | Q(expires_at__gt=timezone.now()), is_revoked=False)


def in_force_for(run: Run) -> QuerySet[Grant]:
    """The run's own grants, and those for its owner's agents in its project. Some may lack approvals."""
    lasting = Q(project=run.project_id, owner=run.requester_id, expires_at__gt=timezone.now())
    return Grant.objects.filter(Q(run=run) | lasting, is_revoked=False)


def get_grant(user: User, grant_id: int) -> GrantState:
    if (grant := loaded(visible_grants(user).filter(pk=grant_id)).first()) is None:
        raise NotFound("not_found", f"There is no grant {grant_id}, or you may not see it.")
    return GrantState.of(grant)


def covering_grant(run: Run, call: OutsideCall, checked: CheckedCall) -> Grant | None:
    """The oldest grant that lets this call through."""
    policy = checked.scope.policy
    for grant in in_force_for(run).filter(tool=call.tool).select_related("source").order_by("pk"):
        # These are loaded already, and the givers are read only for a grant that fits.
        grant.project, grant.owner, grant.run = run.project, run.requester, run if grant.run_id else None
        state = GrantState(grant, policy)
        if state.pattern is None or state.pattern.why_not(checked) or state.status is not GrantStatus.ACTIVE:
            continue
        # Nobody lets through by a grant what they could not allow in person.
        givers = [user for user in state.givers if not why_barred(user, run, call, policy)]
        if not missing_approvals(policy, [], givers):
            return None if why_no_grant_now(call) else grant
    return None


def why_no_grant_now(call: OutsideCall) -> str | None:
    """What in its run keeps every grant from covering this call, if anything does."""
    if has_document_under_review(call.run):
        return "The agent's plan is under review."
    earlier = repeated_unknown(call)
    return f"It repeats call {earlier.number}, whose outcome is unknown." if earlier else None
