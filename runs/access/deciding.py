"""Who may decide on a run, and whose approvals of it still count."""

from collections.abc import Sequence
from dataclasses import dataclass

from runs.access.missing import Missing
from runs.access.recurring import own_saved_plan
from runs.access.roles import Right, may
from runs.engine.checks.findings import Finding
from runs.engine.policy.schema import Policy
from runs.models import Approval, Event, EventKind, Origin, Project, Run, RunStatus, User
from runs.models.payloads import VersionData
from runs.models.recurring import Firing


def own_work(user: User, run: Run, policy: Policy) -> str | None:
    """Why `self_approval = false` bars this person from approving, overriding or confirming, if it does."""
    if policy.self_approval:
        return None
    if run.requester_id == user.pk:
        return "You asked for this run, and the policy wants someone else to decide on it."
    if run.versions.filter(number__gt=_approved_before(run), origin=Origin.HUMAN, author=user).exists():
        return "You edited this plan, and the policy wants someone else to decide on it."
    # A schedule starts the newest version, which its owner may never have seen.
    if run.saved_version and Firing.objects.filter(run=run).exists():
        return own_saved_plan(user, run.saved_version)
    return None


def _approved_before(run: Run) -> int:
    """The number of the last version that ran before the current one. Edits since then bar their author."""
    # This is read from the record, because counting approvals would depend on how many the policy asks for today.
    starts = Event.objects.filter(chain__run=run, kind=EventKind.RUN_STARTED).order_by("-seq")[:2]
    started = {event.payload(VersionData).version for event in starts}
    return max(started - {run.version.number if run.version else 0}, default=0)


def could_approve(user: User, run: Run, policy: Policy) -> bool:
    """Whether this person may approve the run. An approval under review counts only while this is true."""
    return may(user, Right.DECIDE, run.project) and not own_work(user, run, policy)


def why_not_grant(user: User, place: Run | Project, owner: User, policy: Policy) -> str | None:
    """Why this person cannot give a grant to the agents of `owner`, for one run or in a project, if they cannot."""
    if not may(user, Right.DECIDE, place.project if isinstance(place, Run) else place):
        return "Only someone who may approve plans can give a grant."
    if user.pk == owner.pk and not policy.self_approval:
        return "It is for your own agents, and the policy wants someone else to decide on it."
    return own_work(user, place, policy) if isinstance(place, Run) else None


def why_not_start_preview(user: User, run: Run, policy: Policy) -> str | None:
    """Why this person may not start looking and previewing, which read files and spend money before approval."""
    if user.agent_token:
        return "An agent token cannot start a preview."
    if policy.preview == "off" and not run.awaits_start:  # a task that waits from before is then only planned
        return "The policy has switched previews off."
    if may(user, Right.EDIT, run.project) if policy.preview == "everyone" else could_approve(user, run, policy):
        return None
    return "Only someone who may approve this run can start a preview of it."


def may_start_preview(user: User, run: Run, policy: Policy) -> bool:
    return run.execute and why_not_start_preview(user, run, policy) is None


def counting_approvals(run: Run, policy: Policy, preview_hash: str | None = None) -> list[Approval]:
    """The approvals of the version under review, by people who could still give them.

    Only those for one preview's hash count together, or with "" those without a preview. By default that is whichever
    the latest approval was for, unless its preview has been replaced.
    """
    given = [a for a in Approval.objects.of_version(run.version_id) if a.user and could_approve(a.user, run, policy)]
    if preview_hash is None:
        ready = run.ready_preview_hash
        usable = (a.preview_hash for a in sorted(given, key=lambda a: a.created_at, reverse=True))
        preview_hash = next((each for each in usable if each in ("", ready)), ready)
    return [approval for approval in given if approval.preview_hash == preview_hash]


def counting_overrides(run: Run, policy: Policy, preview_hash: str | None = None) -> set[Finding]:
    """The findings of the version under review that were overridden, by people who could still do so."""
    counting = counting_approvals(run, policy, preview_hash)
    by_admins = (a for a in counting if a.user and may(a.user, Right.OVERRIDE, run.project))
    return {finding for approval in by_admins for finding in approval.overridden_findings}


def already_approved(user: User, run: Run, policy: Policy, preview_hash: str, groups: Sequence[str]) -> str | None:
    """Why this person's approval would add nothing, if that is so. `groups` are those that must approve."""
    needs_several = policy.approvals > 1 or groups
    approvers = [each.user for each in counting_approvals(run, policy, preview_hash)] if needs_several else []
    if user in approvers and (missing := Missing.of(policy.approvals, groups, approvers)):
        return f"You have approved this version. It needs {missing.from_others}."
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
    groups: tuple[str, ...] = ()

    @classmethod
    def of(cls, user: User, run: Run, policy: Policy) -> "Rights":
        barred = own = own_work(user, run, policy)
        if run.status == RunStatus.REVIEW and run.version:
            barred = already_approved(user, run, policy, run.ready_preview_hash, run.version.groups) or barred
        edit, decide, override = (may(user, right, run.project) for right in (Right.EDIT, Right.DECIDE, Right.OVERRIDE))
        preview = may_start_preview(user, run, policy)
        return cls(
            edit,
            decide,
            override,
            may(user, Right.SEE_ALL, run.project),
            preview,
            barred,
            own is not None,
            tuple(user.groups),
        )
