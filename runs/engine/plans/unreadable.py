"""Why a text is not a plan."""

from runs.engine.plans.schema import MAX_DEPTH


class Unreadable(ValueError):
    """A text is not a usable plan. The message says why, and where."""


class PlanTooLarge(Unreadable):
    pass


TOO_DEEP = f"The plan is nested more than {MAX_DEPTH} levels deep."
