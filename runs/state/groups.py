"""The groups that there are, and which runs wait for them."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from runs import projects
from runs.access import Missing, Right, could_approve, roles_of_each, with_right
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Policy
from runs.models import Approval, CallState, OutsideCall, Project, Run, RunStatus, Step, User


@dataclass
class Group:
    name: str
    members: list[User] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)  # the names of those that ask for its approval

    @property
    def has_enabled_member(self) -> bool:
        return any(user.is_active for user in self.members)


def every_group() -> list[Group]:
    """Those that have a member, or that a rule of any project names."""
    groups: dict[str, Group] = {}
    for user in User.objects.exclude(groups=[]).order_by("username"):
        for name in user.groups:
            groups.setdefault(name, Group(name)).members.append(user)
    for project in projects.every_project():
        for rule in (rule for rule in projects.policy_of(project).rules if rule.approvers):
            groups.setdefault(rule.approvers, Group(rule.approvers)).rules.append(rule.name)
    return sorted(groups.values(), key=lambda group: group.name.casefold())


def approvers_in(groups: Collection[str], run: Run, policy: Policy) -> dict[str, list[str]]:
    """For each of the groups, the names of its members who could approve this run."""
    members = (user for user in User.objects.exclude(groups=[]).order_by("username") if set(user.groups) & set(groups))
    able = [user for user in members if could_approve(user, run, policy)] if groups else []
    return {group: [user.username for user in able if group in user.groups] for group in groups}


def missing_by_run(among: Collection[int] | None = None) -> dict[Run, Missing]:
    """The runs that wait for a group's approval or confirmation, for lists.

    This goes by the groups that were last stored with each version, and takes a few queries however many there are.
    """
    runs = Run.objects.select_related("project", "version", "preview")
    runs = runs if among is None else runs.filter(pk__in=among)
    waiting = Step.objects.filter(status=StepStatus.WAITING, attempt__isnull=False)
    waiting = waiting if among is None else waiting.filter(run__in=among)
    awaited: dict[int | None, list[list[str]]] = defaultdict(list)
    for run_id, groups in waiting.values_list("run", "attempt__awaited_groups"):
        awaited[run_id].append(groups)
    departed = OutsideCall.objects.filter(state=CallState.DEPARTED, run__status=RunStatus.WAITING)
    departed = departed if among is None else departed.filter(run__in=among)
    departures = list(departed.values_list("run", "awaited_groups"))
    for run_id, groups in departures:
        awaited[run_id].append(groups)
    # A run of which one step or call waits for anyone at all does not wait for a group alone.
    confirming = [run_id for run_id, lists in awaited.items() if run_id and all(lists)]
    in_review = runs.filter(status=RunStatus.REVIEW).exclude(version__groups=[])
    found = list(in_review | runs.filter(pk__in=confirming, status__in=(RunStatus.RUNNING, RunStatus.WAITING)))
    given: dict[int | None, list[Approval]] = defaultdict(list)
    for approval in Approval.objects.filter(version__in=[run.version_id for run in found]).select_related("user"):
        given[approval.version_id].append(approval)
    deciders = _deciders({each.user for approvals in given.values() for each in approvals if each.user})
    missing, departing = {}, {run_id for run_id, _ in departures}
    for run in found:
        if run.status == RunStatus.REVIEW:
            missing[run] = _for_review(run, given[run.version_id], deciders[run.project])
        else:
            count = projects.policy_of(run.project).approvals if run.pk in departing else 1
            missing[run] = Missing.of(count, (group for groups in awaited[run.pk] for group in groups), ())
    return {run: each for run, each in missing.items() if each.groups}


def _deciders(people: Collection[User]) -> dict[Project, list[User]]:
    """For any project, those of the people who may decide there."""
    found: dict[Project, list[User]] = defaultdict(list)
    for user, roles in (roles_of_each(people) if people else {}).items():
        for project in with_right(roles, Right.DECIDE):
            found[project].append(user)
    return found


def _for_review(run: Run, given: list[Approval], deciders: list[User]) -> Missing:
    assert run.version is not None
    approvers = (a.user for a in given if a.user in deciders and a.preview_hash == run.ready_preview_hash)
    return Missing.of(projects.policy_of(run.project).approvals, run.version.groups, approvers)


def left_to_others(user: User) -> list[int]:
    """The runs that wait only for groups that this person is not in.

    A run that is blocked, or for whose group there is nobody, is left out: someone else has to act first.
    """
    others = {run: missing for run, missing in missing_by_run().items() if not missing.is_lessened_by(user.groups)}
    people = _deciders(list(User.objects.exclude(groups=[])) if others else [])
    return [run.pk for run, missing in others.items() if _is_up_to_groups(run, missing.groups, people[run.project])]


def _is_up_to_groups(run: Run, groups: Collection[str], people: list[User]) -> bool:
    if run.status == RunStatus.REVIEW and run.version and run.version.blocked:
        return False
    barred = None if projects.policy_of(run.project).self_approval else run.requester_id
    return set(groups) <= {group for user in people if user.pk != barred for group in user.groups}
