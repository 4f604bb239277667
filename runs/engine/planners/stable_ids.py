"""Models number a plan from 1 again when they add a step, which would make every later step look changed."""

from collections.abc import Callable
from itertools import count

from runs.engine.plans.history import mentioned_ids, renumbered
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan, Step

# The ways to tell that two calls of one tool are the same step, the surest first.
_LIKENESSES: tuple[Callable[[Step], object], ...] = (
    lambda step: (step.args, step.description),
    lambda step: step.args,
    lambda step: step.description,
    lambda step: (step.id, step.args.get("path")),
    lambda step: step.args.get("path"),
)


def with_ids_of(previous: Plan, reply: Plan) -> tuple[Plan, dict[int, int]]:
    """The reply with the id that each of its steps had in the previous plan, and the ids that its steps were given."""
    if len(reply.by_id) < len(reply.steps) or not reply.by_id.keys() >= set(mentioned_ids(reply)):
        return reply, {}  # it is faulty, and renumbering could hide that
    ids: dict[int, int] = {}
    unmatched = dict(previous.by_id)
    for likeness in _LIKENESSES:
        for step in (step for step in reply.steps if step.id not in ids):
            alike = (old for old in unmatched.values() if old.tool == step.tool and likeness(old) == likeness(step))
            if old := next(alike, None):
                ids[step.id] = unmatched.pop(old.id).id
    free = count(max(previous.by_id, default=0) + 1)
    ids |= {step.id: next(free) for step in reply.steps if step.id not in ids}
    steps = [renumbered(step, ids) for step in reply.steps]
    result = None if reply.result is None else ids[reply.result]
    return read_plan(reply.data() | {"steps": steps, "result": result}), ids
