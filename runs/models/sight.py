"""How much of a run one person is shown. `runs.access.sight_of` decides that, and `get_run` puts it on the run.

A run's versions and events take the sight of the run through which they were loaded, and hide their own content. So a
page or an API call that starts from `get_run` needs no check of its own.
"""

from dataclasses import dataclass

from runs.engine.plans.schema import Plan, Step
from runs.engine.values import JsonObject

HIDDEN = "Hidden until approval"


@dataclass(frozen=True)
class Sight:
    """By default nothing is hidden. Each field names what may be seen, so whatever is added to a run starts hidden."""

    restricted: bool = True  # all restricted content
    # The event at which looking and previewing began. If it is None, the fields below do not matter.
    since: int | None = None
    versions: frozenset[int] = frozenset()
    early_versions: int = 0  # how many were made before `since`
    previews: frozenset[int] = frozenset()
    spans: tuple[range, ...] = ()  # the events during which an approved version ran
    pieces: frozenset[tuple[int, str]] = frozenset()  # further content, by its event's number and its name
    tools: frozenset[str] = frozenset()  # the names that an outline may show. Any other name is free text

    @property
    def hides_unapproved(self) -> bool:
        return self.since is not None

    def sees_version(self, number: int) -> bool:
        return self.since is None or number in self.versions

    def sees_diff(self, number: int) -> bool:
        """Whether it shows how this version differs from the one before."""
        return self.sees_version(number) and (number == 1 or self.sees_version(number - 1))

    def sees_cause(self, number: int) -> bool:
        """Whether it shows the details of why this version was made, which can come from a preview."""
        return self.since is None or number <= self.early_versions

    def sees_preview(self, number: int) -> bool:
        return self.restricted or number in self.previews

    def sees_event(self, seq: int) -> bool:
        """Whether it shows all of the event's content that is not restricted."""
        return self.since is None or seq < self.since or any(seq in span for span in self.spans)

    def sees_content(self, seq: int, name: str) -> bool:
        return self.sees_event(seq) or (seq, name) in self.pieces

    def sees_restricted(self, event: JsonObject) -> bool:
        return self.restricted or event["data"].get("preview") in self.previews

    def outline(self, plan: Plan) -> Plan:
        """What is shown of a hidden plan: its steps' tools, and their order."""
        steps = (
            Step(
                id=step.id,
                description=HIDDEN,
                tool=step.tool if step.tool in self.tools else "unknown",
                depends_on=tuple(number for number in step.depends_on if number in plan.by_id),
            )
            for step in plan.steps
        )
        return Plan(steps=tuple(steps))


EVERYTHING = Sight()
