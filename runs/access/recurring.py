"""Who may see, change and approve saved plans and schedules."""

from django.db.models import Max, Q, QuerySet

from runs.access.reach import require
from runs.access.roles import Right, may, visible_projects
from runs.engine.policy.schema import Policy
from runs.errors import Forbidden
from runs.models import Project, User
from runs.models.recurring import SavedPlan, SavedVersion, Schedule, StandingApproval


def visible_saved_plans(user: User) -> QuerySet[SavedPlan]:
    """An agent token sees none, and so cannot set off a run that a standing approval would cover."""
    return SavedPlan.objects.filter(project__in=[] if user.agent_token else visible_projects(user), is_removed=False)


def visible_schedules(user: User) -> QuerySet[Schedule]:
    """Like runs, a requester sees only their own."""
    seen = Q(project__in=visible_projects(user, Right.SEE_ALL)) | Q(project__in=visible_projects(user), owner=user)
    return Schedule.objects.none() if user.agent_token else Schedule.objects.filter(seen, is_removed=False)


def visible_standing_approvals(user: User) -> QuerySet[StandingApproval]:
    return StandingApproval.objects.filter(version__saved_plan__project__in=visible_projects(user, Right.SEE_ALL))


def require_saving(user: User, project: Project) -> None:
    """Whoever may submit may also save and schedule. An agent token may not: what it saved would outlast it."""
    require(user, Right.SUBMIT, project)
    if user.agent_token:
        raise Forbidden("forbidden", "An agent token may not save plans or schedule work.")


def may_change(user: User, owned: SavedPlan | Schedule) -> bool:
    return may(user, Right.SUBMIT if owned.owner_id == user.pk else Right.DECIDE, owned.project)


def require_change(user: User, owned: SavedPlan | Schedule) -> None:
    require_saving(user, owned.project)
    if not may_change(user, owned):
        raise Forbidden("forbidden", f"Only {owned.owner.username}, and those who may decide, can change this.")


def why_not_approve_saved(user: User, version: SavedVersion, policy: Policy) -> str | None:
    """Why this person may not give this version a standing approval. One holds only while there is no reason."""
    if not may(user, Right.DECIDE, version.saved_plan.project):
        return "Only someone who may decide on plans can give a standing approval."
    return None if policy.self_approval else own_saved_plan(user, version)


def own_saved_plan(user: User, version: SavedVersion) -> str | None:
    """As with a run, all edits since the last approved version bar their authors."""
    versions = SavedVersion.objects.filter(saved_plan=version.saved_plan_id, number__lte=version.number)
    approved = versions.filter(number__lt=version.number, standing_approvals__is_revoked=False)
    if versions.filter(number__gt=approved.aggregate(last=Max("number", default=0))["last"], author=user).exists():
        return "You wrote or edited this saved plan, and the policy wants someone else to decide on it."
    return None
