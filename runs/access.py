"""The only rights check, for pages, sockets, the API and actions."""

from dataclasses import dataclass
from enum import StrEnum

from runs.engine.checks.findings import Finding
from runs.engine.policy.schema import Policy
from runs.errors import Forbidden, NotFound
from runs.models import Approval, Event, EventKind, Origin, PreviewStatus, Role, Run, RunStatus, User
from runs.models.payloads import VersionData
from runs.models.runs import RunQuerySet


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


def rights_of(role: Role) -> set[Right]:
    return _RIGHTS[role]


def may(user: User, right: Right) -> bool:
    return user.is_active and right in rights_of(Role(user.role))


def visible_runs(user: User) -> RunQuerySet:
    return Run.objects.all() if may(user, Right.SEE_ALL) else Run.objects.filter(requester=user)


def no_such_run(run_id: int) -> NotFound:
    return NotFound("not_found", f"There is no run {run_id}, or you may not see it.")


def require(user: User, right: Right, run: Run | None = None) -> None:
    if run and run.requester_id != user.pk and not may(user, Right.SEE_ALL):
        raise no_such_run(run.pk)
    if not may(user, right):
        raise Forbidden("forbidden", f"The {user.role} role may not {right}.")


def own_work(user: User, run: Run, policy: Policy) -> str | None:
    """Why `self_approval = false` bars this person from approving, overriding or confirming, if it does."""
    if policy.self_approval:
        return None
    if run.requester_id == user.pk:
        return "You asked for this run, and the policy wants someone else to decide on it."
    if run.versions.filter(number__gt=_approved_before(run), origin=Origin.HUMAN, author=user).exists():
        return "You edited this plan, and the policy wants someone else to decide on it."
    return None


def _approved_before(run: Run) -> int:
    """The number of the last version that ran before the current one. Edits since then bar their author."""
    # This is read from the record, because counting approvals would depend on how many the policy asks for today.
    starts = Event.objects.filter(chain__run=run, kind=EventKind.RUN_STARTED).order_by("-seq")[:2]
    started = {event.payload(VersionData).version for event in starts}
    return max(started - {run.version.number if run.version else 0}, default=0)


def could_approve(user: User, run: Run, policy: Policy) -> bool:
    """Whether this person may approve the run. An approval under review counts only while this is true."""
    return may(user, Right.DECIDE) and not own_work(user, run, policy)


def why_not_start_preview(user: User, run: Run, policy: Policy) -> str | None:
    """Why this person may not start looking and previewing, which read files and spend money before approval."""
    if policy.preview == "off":
        return "The policy has switched previews off."
    if may(user, Right.EDIT) if policy.preview == "everyone" else could_approve(user, run, policy):
        return None
    return "Only someone who may approve this run can start a preview of it."


def may_start_preview(user: User, run: Run, policy: Policy) -> bool:
    return run.execute and why_not_start_preview(user, run, policy) is None


def standing_approvals(run: Run, policy: Policy, preview_hash: str | None = None) -> list[Approval]:
    """The approvals of the version under review, by people who could still give them.

    Only those for one preview's hash count together, or with "" those without a preview. By default that is whichever
    the latest approval was for, unless its preview has been replaced.
    """
    given = [a for a in Approval.objects.of_version(run.version_id) if a.user and could_approve(a.user, run, policy)]
    if preview_hash is None:
        ready = run.preview.hash if run.preview and run.preview.status == PreviewStatus.READY else ""
        usable = (a.preview_hash for a in sorted(given, key=lambda a: a.created_at, reverse=True))
        preview_hash = next((each for each in usable if each in ("", ready)), ready)
    return [approval for approval in given if approval.preview_hash == preview_hash]


def standing_overrides(run: Run, policy: Policy, preview_hash: str | None = None) -> set[Finding]:
    """The findings of the version under review that were overridden, by people who could still do so."""
    by_admins = (a for a in standing_approvals(run, policy, preview_hash) if a.user and may(a.user, Right.OVERRIDE))
    return {finding for approval in by_admins for finding in approval.overridden_findings}


def already_approved(user: User, run: Run, policy: Policy, preview_hash: str | None = None) -> str | None:
    """Why this person's approval would add nothing, if that is so."""
    approvers = [each.user for each in standing_approvals(run, policy, preview_hash)] if policy.approvals > 1 else []
    if user in approvers and len(approvers) < policy.approvals:
        return "You have approved this version. It needs someone else too."
    return None


@dataclass(frozen=True)
class Rights:
    """What one person may do with a run that they can see. People with equal rights get the same page."""

    edit: bool
    decide: bool
    override: bool
    see_all: bool
    preview: bool
    barred: str | None
    is_own_work: bool  # an admin who has merely approved already may still add an override

    @classmethod
    def of(cls, user: User, run: Run, policy: Policy) -> "Rights":
        barred = own = own_work(user, run, policy)
        if run.status == RunStatus.REVIEW:
            ready = run.preview.hash if run.preview and run.preview.status == PreviewStatus.READY else ""
            barred = already_approved(user, run, policy, ready) or barred
        edit, decide, override = (may(user, right) for right in (Right.EDIT, Right.DECIDE, Right.OVERRIDE))
        preview = may_start_preview(user, run, policy)
        return cls(edit, decide, override, may(user, Right.SEE_ALL), preview, barred, own is not None)
