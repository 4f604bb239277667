"""The only rights check, for pages, sockets, the API and actions."""

from dataclasses import dataclass
from enum import StrEnum

from django.db.models import Count, Q, QuerySet

from runs.engine.policy.schema import Policy
from runs.errors import Forbidden, NotFound
from runs.models import Origin, Role, Run, RunStatus, User, Version


class Right(StrEnum):
    SUBMIT = "submit tasks"
    EDIT = "edit or cancel runs"
    DECIDE = "decide on plans and steps"
    OVERRIDE = "override the policy"
    SEE_ALL = "see other people's runs"
    MANAGE = "manage users and tokens"


_RIGHTS = {
    Role.REQUESTER: {Right.SUBMIT, Right.EDIT},
    Role.OPERATOR: {Right.SUBMIT, Right.EDIT, Right.DECIDE, Right.SEE_ALL},
    Role.AUDITOR: {Right.SEE_ALL},
    Role.ADMIN: set(Right),
}


def may(user: User, right: Right) -> bool:
    return user.is_active and right in _RIGHTS[Role(user.role)]


def visible_runs(user: User) -> QuerySet[Run]:
    return Run.objects.all() if may(user, Right.SEE_ALL) else Run.objects.filter(requester=user)


def no_such_run(run_id: int) -> NotFound:
    return NotFound("not_found", f"There is no run {run_id}, or you may not see it.")


def require(user: User, right: Right, run: Run | None = None) -> None:
    if run and run.requester_id != user.pk and not may(user, Right.SEE_ALL):
        raise no_such_run(run.pk)
    if not may(user, right):
        raise Forbidden("forbidden", f"The {user.role} role may not {right}.")


def own_work(user: User, run: Run, policy: Policy) -> str | None:
    """Why `self_approval = false` bars this person from approving or confirming, if it does."""
    if policy.self_approval:
        return None
    if run.requester_id == user.pk:
        return "You asked for this run, and the policy wants someone else to decide on it."
    earlier = run.versions.exclude(pk=run.version_id or 0).alias(given=Count("approvals"))
    approved = earlier.filter(given__gte=policy.approvals).order_by("number").last()
    since = Q(number__gt=approved.number if approved else 0)
    if run.versions.filter(since, origin=Origin.HUMAN, author=user).exists():
        return "You edited this plan, and the policy wants someone else to decide on it."
    return None


def already_approved(user: User, version: Version, policy: Policy) -> str | None:
    """Why this person's approval would add nothing, if that is so."""
    approvers = list(version.approvals.values_list("user", flat=True))
    if user.pk in approvers and len(approvers) < policy.approvals:
        return "You have approved this version. It needs someone else too."
    return None


@dataclass(frozen=True)
class Rights:
    """What one person may do with a run that they can see. People with equal rights get the same page."""

    edit: bool
    decide: bool
    override: bool
    see_all: bool
    barred: str | None
    is_own_work: bool  # an admin who has merely approved already may still add an override

    @classmethod
    def of(cls, user: User, run: Run, policy: Policy) -> "Rights":
        barred = own = own_work(user, run, policy)
        if policy.approvals > 1 and run.status == RunStatus.REVIEW and run.version:
            barred = already_approved(user, run.version, policy) or barred
        edit, decide, override = (may(user, right) for right in (Right.EDIT, Right.DECIDE, Right.OVERRIDE))
        return cls(edit, decide, override, may(user, Right.SEE_ALL), barred, own is not None)
