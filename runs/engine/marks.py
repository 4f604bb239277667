"""The marks that stand where agentui has left something out. They are shown to people, and never passed on as data."""

import re

from runs.engine.values import CUT_MARK, Json, as_text

EDIT_IN_PLACE = "To change a file that holds a secret, use `edit_file` on another passage, or append to it."
# A secret in a plan gets a mark of its own. A plan is checked again long after it was saved, and by then nothing else
# could tell a masked secret from a `[secret]` that its author typed.
WITHHELD = "[secret withheld]"
# A model may copy the mask in the spelling of Markdown or of a URL.
_MASK = re.compile(r"(?:\[|%5[Bb])secret(?: withheld)?(?:\\?\]|%5[Dd])")
_GAP = re.compile(
    r"\[(?:cut: \d+ more characters|cut: the output cannot be stored"
    r"|(?:image|audio|resource) content, which is not kept|[\d,]+ bytes that are not text)\]"
)


def gap_mark(characters: int) -> str:
    return f"[cut: {characters} more characters]"


def as_quotation(excerpt: str) -> str:
    """A line that `search` has cut, with only the ellipses that a quotation has."""
    return re.sub(rf"^{_GAP.pattern}…|…{_GAP.pattern}$", "…", excerpt, flags=re.MULTILINE)


def holds_mask(value: Json) -> bool:
    return _MASK.search(as_text(value)) is not None


def holds_gap(value: Json) -> bool:
    """Whether it holds a mark that is never ordinary text, such as the one in place of a picture."""
    return _GAP.search(as_text(value)) is not None


def holds_mark(value: Json) -> bool:
    text = as_text(value)
    return holds_mask(text) or holds_gap(text) or CUT_MARK.strip() in text


def is_cut(output: Json) -> bool:
    return isinstance(output, str) and output.endswith(CUT_MARK)
