"""The list that a step with `for_each` goes through."""

from collections.abc import Mapping

from runs.engine.plans.references import BadReference, fill
from runs.engine.plans.schema import Step
from runs.engine.values import Json, as_text, shorten


class BadList(BadReference):
    """`for_each` does not give a list that may be gone through."""


class TooManyItems(BadList):
    pass


def elements_of(step: Step, outputs: Mapping[int, Json], most: int) -> list[Json]:
    """The step's list, with its references filled in. Raises BadList."""
    try:
        elements = fill(step.for_each, outputs)
    except BadReference as error:
        raise BadList(str(error)) from None
    if not isinstance(elements, list):
        raise BadList(f"`for_each` needs a list, and was given `{shorten(as_text(elements))}`.")
    if len(elements) > most:
        raise TooManyItems(too_many(len(elements), most))
    return elements


def too_many(count: int, most: int) -> str:
    return f"The list has {count:,} items; the policy allows {most:,} (max_items). Narrow it, or split the task."
