"""The marks that stand where agentui has left something out. They are shown to people, and never passed on as data."""

import re

from runs.engine.values import CUT_MARK, Json, as_text

# A secret in a plan gets a mark of its own. The plan is checked again long after it was saved, and by then nothing
# else could tell the mask from a `[secret]` that its author typed.
WITHHELD = "[secret withheld]"
# A model may copy the mask in the spelling of Markdown or of a URL.
_MASK = re.compile(r"(?:\[|%5[Bb])secret(?: withheld)?(?:\\?\]|%5[Dd])")
_CLIP = re.compile(r"\[cut: (?:\d+ more characters|the output cannot be stored)\]")


def holds_mask(value: Json) -> bool:
    return _MASK.search(as_text(value)) is not None


def holds_clip(value: Json) -> bool:
    """Whether it holds the mark that ends a text of which a model was shown only the beginning."""
    return _CLIP.search(as_text(value)) is not None


def holds_mark(value: Json) -> bool:
    text = as_text(value)
    return holds_mask(text) or holds_clip(text) or CUT_MARK.strip() in text


def is_cut(output: Json) -> bool:
    return isinstance(output, str) and output.endswith(CUT_MARK)
