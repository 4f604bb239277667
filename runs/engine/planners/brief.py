from dataclasses import dataclass

from runs.engine.plans.schema import Plan


@dataclass(frozen=True)
class Brief:
    """What a planner is asked to do."""

    task: str
    previous: Plan | None = None
    request: str = ""  # what a person wants changed in the previous plan
    history: tuple[str, ...] = ()  # people's earlier edits and comments, as sentences


class PlanningFailed(Exception):
    pass
