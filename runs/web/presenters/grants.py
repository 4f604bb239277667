"""What pages show of grants."""

from collections.abc import Hashable
from dataclasses import dataclass

from django.db.models import Count, QuerySet

from runs import projects
from runs.access import Right, may, visible_grants
from runs.engine.grants.patterns import ArgumentPattern, Match
from runs.engine.values import JsonObject, as_text, shorten
from runs.models import Grant, Project, Run, User
from runs.state.grants import GrantState, GrantStatus, in_force_for, loaded, not_ended

_BADGES = {
    GrantStatus.ACTIVE: ("In force", "accent"),
    GrantStatus.NEEDS_APPROVAL: ("Needs approval", "amber"),
    GrantStatus.VOID: ("Covers nothing", "grey"),
    GrantStatus.EXPIRED: ("Expired", "grey"),
    GrantStatus.REVOKED: ("Revoked", "grey"),
}
_MOST_ENDED, _MOST_IN_OUTLINE = 20, 4


@dataclass(frozen=True)
class GrantLine:
    """A grant in a list. It holds only plain values, so that a live page can tell whether it has changed."""

    id: int
    tool: str
    outline: list[tuple[str, list[str], int]]  # an argument, its value or first patterns, and how many more it has
    free: list[str]  # the other arguments, which may be anything
    status: GrantStatus
    missing: str

    @classmethod
    def of(cls, state: GrantState) -> "GrantLine":
        missing = str(state.missing) if state.status is GrantStatus.NEEDS_APPROVAL else ""
        args = state.pattern.args if state.pattern else {}
        free = [name for name, each in args.items() if each.match is Match.ANY]
        outline = [_outline(name, each) for name, each in args.items() if name not in free]
        return cls(state.grant.pk, state.grant.tool, outline, free, state.status, missing)

    @property
    def label(self) -> str:
        return _BADGES[self.status][0]

    @property
    def tone(self) -> str:
        return _BADGES[self.status][1]


def _outline(name: str, pattern: ArgumentPattern) -> tuple[str, list[str], int]:
    texts = [as_text(pattern.value)] if pattern.match is Match.EXACT else pattern.texts
    return name, [shorten(text, 80) for text in texts[:_MOST_IN_OUTLINE]], len(texts[_MOST_IN_OUTLINE:])


@dataclass(frozen=True)
class GrantRow:
    """A grant as one person sees it."""

    state: GrantState
    user: User

    @property
    def line(self) -> GrantLine:
        return GrantLine.of(self.state)

    @property
    def grant(self) -> Grant:
        return self.state.grant

    @property
    def can_revoke(self) -> bool:
        return not self.state.has_ended and may(self.user, Right.DECIDE, self.grant.project)

    @property
    def why_not_approve(self) -> str | None:
        """For a grant that needs approval."""
        return "You have approved it." if self.user in self.state.givers else self.state.why_barred(self.user)


def grants_of_run(run: Run) -> JsonObject:
    policy = projects.policy_file(run.project).policy
    states = (GrantState(each, policy) for each in ([] if run.has_ended else loaded(in_force_for(run))))
    lines = [(GrantLine.of(state), state.grant.expires_at) for state in states]
    return {"lines": sorted(lines, key=lambda each: not each[0].missing)}


def grants_stamp(run: Run) -> Hashable:
    """It changes with the run's grants, which can be given, revoked or lose a giver with no event in the run."""
    givers = in_force_for(run).values_list("pk", "givers", "givers__role", "givers__is_active")
    return frozenset([*givers, *((member.user_id, member.role) for member in run.project.members.all())])


def permissions_of(user: User) -> JsonObject:
    grants = loaded(visible_grants(user)).annotate(uses=Count("calls")).order_by("-pk")
    current = _rows(grants.filter(not_ended()), user)
    return {
        "awaiting_grants": [row for row in current if row.state.status is GrantStatus.NEEDS_APPROVAL],
        "current_grants": [row for row in current if row.state.status is not GrantStatus.NEEDS_APPROVAL],
        "ended_grants": _rows(grants.exclude(not_ended())[:_MOST_ENDED], user),
    }


def _rows(grants: QuerySet[Grant], user: User) -> list[GrantRow]:
    """The grants of a project share one object for it, so that its members and its policy are read once."""
    rows = list(grants)
    shared: dict[int, Project] = {each.project_id: each.project for each in rows}
    policies = {pk: projects.policy_file(project).policy for pk, project in shared.items()}
    for grant in rows:
        grant.project = shared[grant.project_id]
        if grant.run:
            grant.run.project = grant.project
    return [GrantRow(GrantState(each, policies[each.project_id]), user) for each in rows]
