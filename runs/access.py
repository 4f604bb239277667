"""The only rights check, for pages, sockets, the API and actions."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, overload

from django.db.models import Exists, Max, OuterRef, Q, QuerySet, prefetch_related_objects

from runs import projects
from runs.engine.checks.findings import Finding, groups_in
from runs.engine.plans.diff import PlanDiff
from runs.engine.policy.groups import named
from runs.engine.policy.schema import Policy
from runs.engine.text import repair
from runs.engine.values import shorten
from runs.errors import Conflict, Forbidden, NotFound, Refusal, Stale
from runs.models import Approval, Event, EventKind, Grant, Member, Origin, Project, Role, Run, RunStatus, User
from runs.models.kinds import NEW_VERSION
from runs.models.payloads import DisclosureData, NewVersionData, NoPlanData, PlanData, PreviewData, VersionData
from runs.models.recurring import Firing, SavedPlan, SavedVersion, Schedule, StandingApproval
from runs.models.runs import RunQuerySet
from runs.models.sight import EVERYTHING, Sight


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
NO_PROJECT = "You are in no project. Ask an admin to add you to one."


def rights_of(role: Role) -> set[Right]:
    return _RIGHTS[role]


def _role(user: User, as_member: str | None, *, has_members: bool) -> Role | None:
    if not user.is_active:
        return None
    own = user.role if user.role == Role.ADMIN or not has_members else as_member
    if own and user.agent_token:  # an agent can read its own token, so that gives no more than a requester has
        return Role.REQUESTER if Right.SUBMIT in rights_of(Role(own)) else None
    return Role(own) if own else None


def _allows(role: Role | None, right: Right, project: Project) -> bool:
    return role is not None and right in rights_of(role) and (right is Right.SEE_ALL or not project.is_archived)


def role_in(user: User, project: Project) -> Role | None:
    """The role that counts in this project. None for someone who must not learn that it exists.

    The members are read once for each loaded project, so asking about many people costs one query.
    """
    prefetch_related_objects([project], "members")
    roles = {member.user_id: member.role for member in project.members.all()}
    return _role(user, roles.get(user.pk), has_members=bool(roles))


def roles_of_each(users: Collection[User]) -> dict[User, dict[Project, Role]]:
    """Each person's role in each project that they may see, by the projects' names. It takes two queries at most."""
    every = list(Project.objects.annotate(has_members=Exists(_members_of("pk"))).order_by("name"))
    rows = Member.objects.filter(user__in=users) if any(each.has_members for each in every) else ()
    as_member = {(row.user_id, row.project_id): row.role for row in rows}
    return {
        user: {
            each: role
            for each in every
            if (role := _role(user, as_member.get((user.pk, each.pk)), has_members=each.has_members))
        }
        for user in users
    }


def _members_of(project: str) -> QuerySet[Member]:
    return Member.objects.filter(project=OuterRef(project))


def roles_of(user: User) -> dict[Project, Role]:
    return roles_of_each([user])[user] if user.remembered_roles is None else user.remembered_roles


def remember_roles(user: User) -> None:
    """For a request that only reads, whose page asks for them many times. The user must not outlive that request."""
    user.remembered_roles = roles_of(user)


def with_right(roles: Mapping[Project, Role], right: Right) -> list[Project]:
    """Those of one person's projects in which they have this right."""
    return [project for project, role in roles.items() if _allows(role, right, project)]


def requester_sees_all() -> Q:
    """A condition on runs: the role of whoever asked for it lets them see all of it."""
    roles, members = [role for role in Role if Right.SEE_ALL in rights_of(role)], _members_of("project")
    as_member = Exists(members.filter(user=OuterRef("requester"), role__in=roles))
    return Q(requester__role=Role.ADMIN) | Q(as_member) | Q(~Exists(members), requester__role__in=roles)


def may_read_installation(user: User) -> bool:
    """Whether they may read the record of what belongs to no project, such as users. Their own role decides that."""
    return user.is_active and not user.agent_token and Right.SEE_ALL in rights_of(Role(user.role))


def reads_everything(user: User) -> bool:
    """Whether they may read all of the installation, with every project in it."""
    return may_read_installation(user) and len(visible_projects(user, Right.SEE_ALL)) == Project.objects.count()


def visible_projects(user: User, right: Right | None = None) -> list[Project]:
    """The projects that this person may see, archived ones too, or only those in which they have this right."""
    return with_right(roles_of(user), right) if right else list(roles_of(user))


def find_project(user: User, name: str | None, right: Right | None = None) -> Project:
    """The project of this name, in which the person must have `right` if one is given.

    With no name, it is the default project or else the person's only one. A project that they may not see gets the
    same answer as one that does not exist.
    """
    visible = {project.name: project for project in visible_projects(user)}
    if name and name not in visible:
        raise no_such_project(name)
    in_use = [project for project in visible.values() if not project.is_archived]
    if not name and not in_use:
        raise Forbidden("no_project", NO_PROJECT)
    project = visible[name] if name else next((each for each in in_use if each.name == Project.DEFAULT), in_use[0])
    if not name and project.name != Project.DEFAULT and len(in_use) > 1:
        raise Refusal("project_needed", f"Say which project is meant: {', '.join(each.name for each in in_use)}.")
    if right:
        require(user, right, project)
    return project


@overload
def may(user: User, right: Literal[Right.MANAGE]) -> bool: ...
@overload
def may(user: User, right: Right, project: Project) -> bool: ...
def may(user: User, right: Right, project: Project | None = None) -> bool:
    """Every right but MANAGE is held in a project. MANAGE belongs to the installation's admins alone."""
    if right is Right.MANAGE:
        return user.is_active and not user.agent_token and right in rights_of(Role(user.role))
    if project is None:
        raise TypeError(f"Right.{right.name} is held in a project. Say in which, or use `visible_projects`.")
    return _allows(role_in(user, project), right, project)


def visible_runs(user: User) -> RunQuerySet:
    roles = roles_of(user)
    overseen = with_right(roles, Right.SEE_ALL)
    others = [project for project in roles if project not in overseen]
    return Run.objects.filter(Q(project__in=overseen) | Q(_own_runs(user), project__in=others))


def _own_runs(user: User) -> Q:
    """An agent token reaches the runs that it submitted, and the external runs that its owner submitted in person."""
    of_agent = Q(agent_token=user.agent_token) | Q(agent_token=None, is_external=True) if user.agent_token else Q()
    return Q(of_agent, requester=user)


def may_see(user: User, run: Run) -> bool:
    """The condition of `visible_runs`, for a run that is loaded."""
    is_handed_over = run.agent_token is None and run.is_external
    is_own = run.requester_id == user.pk and (user.agent_token in (None, run.agent_token) or is_handed_over)
    return may(user, Right.SEE_ALL, run.project) or (is_own and role_in(user, run.project) is not None)


def _forbidden(user: User, role: str, right: Right) -> Forbidden:
    return Forbidden("forbidden", f"{'An agent token' if user.agent_token else f'The {role} role'} may not {right}.")


def no_such_run(run_id: int) -> NotFound:
    return NotFound("not_found", f"There is no run {run_id}, or you may not see it.")


def no_such_project(name: str) -> NotFound:
    return NotFound("not_found", f"There is no project {shorten(repair(name), 64)}, or you may not see it.")


@overload
def require(user: User, right: Literal[Right.MANAGE]) -> None: ...
@overload
def require(user: User, right: Right, place: Run | Project) -> None: ...
def require(user: User, right: Right, place: Run | Project | None = None) -> None:
    """Refuse unless the person may see this run or project, and has the right there."""
    if right is Right.MANAGE:
        if not may(user, right):
            raise _forbidden(user, user.role, right)
        return
    if place is None:
        raise TypeError(f"Right.{right.name} is held in a project. Give a run or a project.")
    project = place.project if isinstance(place, Run) else place
    role = role_in(user, project)
    if isinstance(place, Run) and not may_see(user, place):
        raise no_such_run(place.pk)
    if role is None:
        raise no_such_project(project.name)
    if right not in rights_of(role):
        raise _forbidden(user, role, right)
    if not may(user, right, project):
        raise Conflict("project_archived", f"The project {project.name} is archived, so it can only be read.")


def require_may_comment(user: User, run: Run) -> None:
    """A comment stands under a person's name, so their agent could pass its own words off as a reviewer's."""
    require(user, Right.EDIT, run)
    if user.agent_token:
        raise Forbidden("forbidden", "An agent token may not comment.")


def require_somewhere(user: User, right: Right) -> list[Project]:
    """For a page that spans projects: those in which the person has this right. It refuses if there is none."""
    if found := visible_projects(user, right):
        return found
    roles = {role for project, role in roles_of(user).items() if not project.is_archived}
    message = f"The {' or '.join(sorted(roles))} role may not {right}." if roles else NO_PROJECT
    raise Forbidden("forbidden", message)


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
        return _own_saved_plan(user, run.saved_version)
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


def visible_grants(user: User) -> QuerySet[Grant]:
    """Whoever does not see all of a project sees the grants for their own agents there."""
    roles = roles_of(user)
    own = Q(Q(run=None) | Q(run__in=Run.objects.filter(_own_runs(user))), owner=user, project__in=list(roles))
    return Grant.objects.filter(Q(project__in=with_right(roles, Right.SEE_ALL)) | own)


def find_submitter(project: Project, name: str) -> User:
    """The person of this name, if their agents can work in the project."""
    user = User.objects.filter(username=name).first() if name.isprintable() else None
    if user is None or not may(user, Right.SUBMIT, project):
        raise Refusal("invalid_request", f"Nobody named {shorten(name)} may submit tasks in {project.name}.")
    return user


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
    return None if policy.self_approval else _own_saved_plan(user, version)


def _own_saved_plan(user: User, version: SavedVersion) -> str | None:
    """As with a run, all edits since the last approved version bar their authors."""
    versions = SavedVersion.objects.filter(saved_plan=version.saved_plan_id, number__lte=version.number)
    approved = versions.filter(number__lt=version.number, standing_approvals__is_revoked=False)
    if versions.filter(number__gt=approved.aggregate(last=Max("number", default=0))["last"], author=user).exists():
        return "You wrote or edited this saved plan, and the policy wants someone else to decide on it."
    return None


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


@dataclass(frozen=True)
class Missing:
    """The approvals that something still needs. It is false once there are none."""

    count: int = 0  # how many more people the policy's `approvals` asks for
    groups: tuple[str, ...] = ()  # those from which nobody has approved

    @classmethod
    def of(cls, count: int, groups: Iterable[str], approvers: Iterable[User | None]) -> "Missing":
        """One approval counts towards the number, and for every group that its giver is in now."""
        people = {user for user in approvers if user}
        represented = {group for user in people for group in user.groups}
        return cls(max(count - len(people), 0), tuple(sorted(set(groups) - represented)))

    def __bool__(self) -> bool:
        return bool(self.count or self.groups)

    def is_lessened_by(self, groups_of_person: Collection[str]) -> bool:
        """For someone who has not approved yet. The last place is of no use to anyone but a missing group's member."""
        return not self.groups or self.count > 1 or not set(self.groups).isdisjoint(groups_of_person)

    def after(self, groups_of_person: Collection[str]) -> "Missing":
        """What would be left if one more person, who is in these groups, approved."""
        return Missing(max(self.count - 1, 0), tuple(each for each in self.groups if each not in groups_of_person))

    @property
    def from_others(self) -> str:
        """To follow "needs", for someone who has approved already."""
        return str(self) if self.groups else "someone else too"

    def __str__(self) -> str:
        """To follow "needs", as in "2 more approvals, with one from the group `platform`"."""
        more = f"{self.count} more approval{'s' * (self.count != 1)}"
        if not self.groups:
            return more
        source = f"from {'each of ' * (len(self.groups) > 1)}{named(self.groups)}"
        return f"{more}, with one {source}" if self.count > 1 else f"an approval {source}"


def missing_approvals(policy: Policy, findings: Iterable[Finding], approvers: Iterable[User | None]) -> Missing:
    """What the team's rules still ask for, for a plan or a call with these findings.

    `approvers` are those whose approvals count, so the caller leaves out anyone who could no longer give theirs.
    """
    return Missing.of(policy.approvals, groups_in(findings), approvers)


def already_approved(user: User, run: Run, policy: Policy, preview_hash: str, groups: Sequence[str]) -> str | None:
    """Why this person's approval would add nothing, if that is so. `groups` are those that must approve."""
    needs_several = policy.approvals > 1 or groups
    approvers = [each.user for each in counting_approvals(run, policy, preview_hash)] if needs_several else []
    if user in approvers and (missing := Missing.of(policy.approvals, groups, approvers)):
        return f"You have approved this version. It needs {missing.from_others}."
    return None


def why_not_confirm(groups_of_person: Collection[str], awaited: Sequence[str]) -> str | None:
    """Why someone in these groups cannot confirm a step that waits for the `awaited` ones, if they cannot."""
    if awaited and set(awaited).isdisjoint(groups_of_person):
        return f"This step waits for a confirmation from {named(awaited)}."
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


_ENDS_A_SPAN = (*NEW_VERSION, EventKind.RUN_REPLANNING, EventKind.REVISION_REQUESTED)
_BEGINS_A_SPAN = (EventKind.RUN_STARTED, EventKind.RUN_RESUMED)
_WITH_A_MESSAGE = (EventKind.PLAN_REJECTED, EventKind.RUN_CANCELLED)
_DECIDING_SIGHT = (
    *_BEGINS_A_SPAN,
    *_ENDS_A_SPAN,
    *_WITH_A_MESSAGE,
    *(EventKind.PREVIEW_REQUESTED, EventKind.PREVIEW_READY, EventKind.PLAN_APPROVED),
    *(EventKind.PLANNER_ASKED, EventKind.PLANNER_ANSWERED, EventKind.PLANNER_DECLINED, EventKind.PLANNER_DISCLOSED),
    EventKind.STEP_COMMENTED,
)


def sight_of(user: User, run: Run) -> Sight:
    """What this person may see of a run that is visible to them.

    Looking and previewing read files before anyone has approved that. So from the moment that they begin, a requester
    sees only what has been approved, and what people have written without it.
    """
    if may(user, Right.SEE_ALL, run.project):
        return EVERYTHING
    deciding = Event.objects.filter(chain__run=run, kind__in=_DECIDING_SIGHT)
    events = list(deciding.filter(seq__lte=run.chain.seq).order_by("seq")) if run.wants_preview else []
    since = next((event.seq for event in events if event.kind == EventKind.PREVIEW_REQUESTED), None)
    if since is None:
        return Sight(restricted=False)
    started = (event.payload(PlanData) for event in events if event.kind == EventKind.RUN_STARTED)
    approved = {(each.version, each.preview_hash) for each in started}
    ready = (event.payload(PreviewData) for event in events if event.kind == EventKind.PREVIEW_READY)
    sight = Sight(
        restricted=False,
        since=since,
        versions=_open_versions(events, since, {version for version, _ in approved}),
        early_versions=sum(event.kind in NEW_VERSION and event.seq < since for event in events),
        previews=frozenset(each.preview for each in ready if each.preview_hash in {digest for _, digest in approved}),
        spans=tuple(_spans(events, run.chain.seq)),
        tools=frozenset(projects.scope_of(run).catalog),
    )
    return replace(sight, pieces=frozenset({*_open_pieces(events, sight, approved, user), *_open_words(events, user)}))


def _open_versions(events: list[Event], since: int, approved: set[int]) -> frozenset[int]:
    """A planner that may look quotes files in its plan, and each version that is made from that plan keeps them."""
    numbers = {0}
    for event in (event for event in events if event.kind in NEW_VERSION):
        made = event.payload(NewVersionData)
        is_from_open_plan = made.origin in (Origin.HUMAN, Origin.DRIFT) and made.version - 1 in numbers
        if event.seq < since or made.version in approved or is_from_open_plan:
            numbers.add(made.version)
    return frozenset(numbers - {0})


def _spans(events: list[Event], last: int) -> Iterator[range]:
    for start in (event.seq for event in events if event.kind in _BEGINS_A_SPAN):
        yield range(start, next((e.seq for e in events if e.kind in _ENDS_A_SPAN and e.seq > start), last + 1))


def _open_pieces(
    events: list[Event], sight: Sight, approved: set[tuple[int, str | None]], user: User
) -> Iterator[tuple[int, str]]:
    version = 0
    for event in events:
        names: Iterable[str] = ()
        if event.kind in NEW_VERSION:
            version = event.payload(VersionData).version
            names = ["plan", "findings", "files", "explanation"] if sight.sees_version(version) else []
            names = [*names, "diff"] if sight.sees_diff(version) else names
        elif event.kind == EventKind.PLAN_APPROVED:
            given = event.payload(PlanData)
            names = event.fields["content"] if (given.version, given.preview_hash) in approved else ()
        elif event.kind == EventKind.STEP_COMMENTED:
            # A comment on a line of a diff has that line as restricted content.
            is_open = sight.sees_version(version) and "restricted" not in event.fields
            names = ["comment"] if is_open or event.actor == user.username else ()
        elif event.kind in _WITH_A_MESSAGE:
            names = ["comment"]
        yield from ((event.seq, name) for name in names)


def _open_words(events: list[Event], user: User) -> Iterator[tuple[int, str]]:
    """The planner's question, or its reason for declining, can quote files only if it has looked at some.

    Then someone who may decide has to disclose it. An answer can repeat its question, so it is shown as that is.
    """
    disclosed = {e.payload(DisclosureData).event for e in events if e.kind == EventKind.PLANNER_DISCLOSED}
    is_open = False
    for event in events:
        if event.kind in (EventKind.PLANNER_ASKED, EventKind.PLANNER_DECLINED):
            is_open = event.seq in disclosed or not event.payload(NoPlanData).has_looked
        elif event.kind != EventKind.PLANNER_ANSWERED:
            continue
        if is_open or (event.kind == EventKind.PLANNER_ANSWERED and event.actor == user.username):
            yield from ((event.seq, name) for name in event.fields["content"])


def why_hidden(run: Run) -> str | None:
    """Why the run's plan or preview is hidden from the person for whom it was loaded, if one of them is."""
    sight = run.sight
    if not sight.hides_unapproved:
        return None
    until = "Nobody approved it, so that stays so." if run.has_ended else "You will see it once it is approved."
    if run.version and not sight.sees_version(run.version.number):
        return f"The planner could read files for this plan, and may quote them, so only its outline is shown. {until}"
    if run.preview and not sight.sees_preview(run.preview.number):
        return f"The preview has read files, so its outputs, errors and changes are hidden. {until}"
    return None


def diff_for(user: User, stale: Stale) -> PlanDiff:
    """What this person is told of the versions that they have missed."""
    if stale.restricted_in is None or stale.restricted_in in {
        each.pk for each in visible_projects(user, Right.SEE_ALL)
    }:
        return stale.diff
    return PlanDiff()
