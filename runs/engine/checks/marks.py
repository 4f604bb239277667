"""A mark that stands for something left out, such as `[secret]`, must not be written or sent in its place."""

from collections.abc import Collection, Iterator, Mapping

from runs.engine.checks.findings import Code, Finding, finding
from runs.engine.checks.planned import PlannedCall
from runs.engine.marks import EDIT_IN_PLACE, WITHHELD, holds_gap, holds_mark, holds_mask
from runs.engine.plans import references
from runs.engine.plans.references import ITEM
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from runs.engine.values import CUT_MARK, MASK, Json, as_text

_SHOWN_ON_PAGES = (MASK, CUT_MARK.strip(), "[content removed]")


def marks_in_arguments(call: PlannedCall) -> Iterator[Finding]:
    # The arguments are read as the plan spells them. Marks inside earlier outputs are checked by `marks_in_outputs`.
    is_spelt_out = call.item and not call.step.sources
    for name, value in (call.sent if is_spelt_out else call.sent | call.step.args).items():
        text, field = as_text(value), f"args.{name}"
        if WITHHELD in text and call.tool.model_calls(call.known) and not call.passes_data_on:
            message = f"`{WITHHELD}` stands for a secret, which a plan cannot hold. This step works without it."
            yield finding(call.step.id, field, Code.HIDDEN_VALUE, message, Effect.WARN)
        elif WITHHELD in text:
            message = (
                f"`{WITHHELD}` stands for a secret, which a plan cannot hold, and would be used in its place. "
                f"Take it out. If you mean the characters `{MASK}` themselves, type those."
            )
            yield finding(call.step.id, field, Code.HIDDEN_VALUE, message)
        elif call.passes_data_on and holds_gap(text):
            message = "This is a copy of an output of which a part was left out. Refer to the output, or take it out."
            yield finding(call.step.id, field, Code.HIDDEN_VALUE, message)
        elif call.passes_data_on and (mark := next((each for each in _SHOWN_ON_PAGES if each in text), None)):
            message = f"`{mark}` is passed on as these very characters. If it hides something, that is not put back."
            yield finding(call.step.id, field, Code.HIDDEN_VALUE, message, Effect.WARN)


def mask_over_secret(call: PlannedCall) -> Iterator[Finding]:
    """Refuse to write the mask into a file that holds a secret.

    Stored diffs mask secrets, so a reviewer could not see that the secret was being replaced by the mask.
    """
    masked = [name for name, value in call.sent.items() if holds_mask(value)] if call.tool.side_effect else []
    for path in call.files(Access.WRITE) if masked else ():
        if _holds_secret(call, path):
            message = f"`{path}` holds a secret, and this would write `{MASK}` into it. {EDIT_IN_PLACE}"
            yield finding(call.step.id, f"args.{masked[0]}", Code.HIDDEN_VALUE, message)


def _holds_secret(call: PlannedCall, path: str) -> bool:
    try:
        text = call.workspace.read(path, Access.WRITE).text
    except ToolError:
        return False
    return call.scope.holds_secret(text)


def marks_in_outputs(call: PlannedCall, outputs: Mapping[int, Json], verbatim: Collection[int]) -> str | None:
    """Why a planned call may not be given the outputs that it refers to. Raises BadReference.

    `verbatim` lists the steps whose outputs were neither masked nor cut, so that any mark in them is ordinary text.
    """
    for use in call.unresolved if call.passes_data_on else ():
        sources = references.steps_named(call.step.for_each) if use.reference.step == ITEM else {use.reference.step}
        step = next((each for each in sources if each not in verbatim), ITEM)
        if step != ITEM and holds_mark(value := references.look_up(use.reference, use.where, outputs)):
            if holds_mask(value):
                return (
                    f"The output of step {step} has `{MASK}` in place of a secret, and that is never written or sent. "
                    + EDIT_IN_PLACE
                )
            return f"A part of the output of step {step} was left out, and its mark is never written or sent."
    return None
