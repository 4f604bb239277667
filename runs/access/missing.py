"""What the team's rules still ask for: a number of approvals, and one from each group."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from runs.engine.checks.findings import Finding, groups_in
from runs.engine.policy.groups import named
from runs.engine.policy.schema import Policy
from runs.models import User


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


def why_not_confirm(groups_of_person: Collection[str], awaited: Sequence[str]) -> str | None:
    """Why someone in these groups cannot confirm a step that waits for the `awaited` ones, if they cannot."""
    if awaited and set(awaited).isdisjoint(groups_of_person):
        return f"This step waits for a confirmation from {named(awaited)}."
    return None
