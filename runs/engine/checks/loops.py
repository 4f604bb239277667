"""Whether a step's `for_each` can be gone through. Its items are checked as any other calls are."""

from collections.abc import Iterator
from dataclasses import replace

from runs.engine.checks.calls import argument_field
from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.planned import PlannedCall, with_element
from runs.engine.plans.history import History
from runs.engine.plans.loops import BadList, TooManyItems, too_many
from runs.engine.plans.references import ITEM, BadReference, Reference, look_up, split, unescaped, uses
from runs.engine.plans.schema import Step
from runs.engine.toolkit.scope import Scope


def check_loop(step: Step, scope: Scope) -> Iterator[Finding]:
    written, most = step.for_each, scope.policy.max_items
    if step.tool in scope.catalog and scope.catalog[step.tool].thinks:
        message = f"`{step.tool}` cannot be in a loop, because a person steers it. Give each search a step of its own."
        yield finding(step.id, "for_each", Code.INVALID_PLAN, message)
    if isinstance(written, list) and len(written) > most:
        yield finding(step.id, "for_each", Code.TOO_MANY_ITEMS, too_many(len(written), most))
    elif isinstance(written, list):
        yield from _missing_parts(step)
    elif not (isinstance(written, str) and [type(piece) for piece in split(written)] == [Reference]):
        message = '`for_each` must be a list such as `["a", "b"]`, or one reference to a list: `${steps.1.items}`.'
        yield finding(step.id, "for_each", Code.INVALID_PLAN, message)


def _missing_parts(step: Step) -> Iterator[Finding]:
    """Findings for the parts that the arguments name, and that an element which is spelt out does not have."""
    named = [use for use in uses(step.args, in_loop=True) if use.reference.step == ITEM]
    for number, element in enumerate(step.for_each, 1):
        for use in () if any(uses(element)) else named:
            try:
                look_up(use.reference, use.where, with_element({}, unescaped(element)))
            except BadReference as error:
                yield finding(step.id, argument_field(use.where), Code.BAD_REFERENCE, f"Item {number}: {error}")


def without_kept_items(call: PlannedCall, history: History) -> PlannedCall:
    """The loop without the items that will take over an earlier result. A file that one of them moved is gone."""
    if not call.items:
        return call
    kept = [effect.args for effect in history.effects if effect.is_kept and effect.tool == call.tool.name]
    remaining = []
    for item in call.items:
        if item.sent in kept:
            kept.remove(item.sent)
        else:
            remaining.append(item)
    return replace(call, items=tuple(remaining))


def reference_finding(call: PlannedCall, error: BadReference) -> Finding:
    """The finding for a call whose references cannot be filled in with the real values."""
    if isinstance(error, BadList):
        code = Code.TOO_MANY_ITEMS if isinstance(error, TooManyItems) else Code.BAD_REFERENCE
        return finding(call.step.id, "for_each", code, str(error))
    return finding(
        call.step.id, argument_field(error.where) if call.is_loop else "args", Code.BAD_REFERENCE, str(error)
    )
