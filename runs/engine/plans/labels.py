"""What a heading, or the line that introduces a list, says about the list under it.

Only English is known. A label that is not understood says nothing, so that a text with several lists is refused as
ambiguous and no list is guessed at.
"""

import re
from enum import Enum, auto


class Meaning(Enum):
    STEPS = auto()  # "Steps", and nothing else
    LIKELY_STEPS = auto()  # "Implementation", "Here is the plan:"
    NOTES = auto()  # "Risks", "Do not"
    UNKNOWN = auto()


_STEPS = re.compile(r"(?:(?:the|implementation|detailed|proposed) )?steps|step by step(?: plan)?")
_LIKELY_STEPS = re.compile(
    r"(?:(?:the|my|proposed|recommended|implementation|action|execution|next|planned) )?"
    r"(?:plan|steps|implementation|approach|changes|tasks|to ?dos?|to ?do list|checklist|actions|action items)"
)
_NOTES = re.compile(
    r"(?:(?:key|open|important|critical|known|other|additional|manual|current|relevant|affected|design|expected) )?"
    r"(?:notes?|context|background|overview|summary|goals?|problem|risks?|assumptions?|constraints?|caveats?"
    r"|questions?|considerations?|decisions?|alternatives?|references?|requirements?|prerequisites?|dependencies"
    r"|verification|validation|test|tests|testing|files?|rollback|warnings?|findings?|state|outcomes?|results?"
    r"|edge cases|trade ?offs|(?:success|acceptance) criteria|future work|follow ups?|done|completed)"
    r"(?: (?:plan|steps|strategy|checklist|considered|changed|modified|touched|(?:to|and) .*))?"
    r"|steps to reproduce"
)
_FORBIDDING = re.compile(
    r"\b(?:(?:do )?not|never|avoid|(?:don|won|mustn|shouldn) ?ts?|out of scope|non goals?|forbidden|rejected)\b"
)
_SHORT_LABEL_WORDS = 5


def _words(label: str) -> str:
    """The label's words in lower case, without markup, a leading number or a remark in brackets."""
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"\([^()]*\)", "", label[:300].lower())))


def is_section_name(label: str) -> bool:
    """Whether it is nothing but a usual name for a part of a plan."""
    return any(pattern.fullmatch(_words(label)) for pattern in (_STEPS, _LIKELY_STEPS, _NOTES, _FORBIDDING))


def is_left_out(label: str) -> bool:
    """Whether the list under it has the parts of the task that the plan does not do."""
    return _words(label) in ("left out", "what is left out")


def meaning_of(label: str) -> Meaning:
    words = _words(label)
    if _STEPS.fullmatch(words):
        return Meaning.STEPS
    # What follows a colon is a title, as in "Plan: never send twice".
    if _LIKELY_STEPS.fullmatch(_words(label.partition(":")[0])):
        return Meaning.LIKELY_STEPS
    if _NOTES.fullmatch(words) or is_left_out(label):
        return Meaning.NOTES
    names_steps = re.search(r"\b(?:plan|steps)\b", words)
    # "Steps to avoid" forbids, but "Here is a plan that does not touch the database:" introduces.
    if _forbids(label) and not (names_steps and len(words.split()) > _SHORT_LABEL_WORDS):
        return Meaning.NOTES
    return Meaning.LIKELY_STEPS if names_steps else Meaning.UNKNOWN


def _forbids(label: str) -> bool:
    """Whether the label lists things not to do, as "What not to do" does and "Fix what does not load" does not."""
    words = _words(label)
    is_introduction = label.rstrip("*_ ").endswith(":") or words.startswith(("what ", "things "))
    negations = _FORBIDDING.finditer(words)
    return any(is_introduction or each.start() == 0 or each.end() == len(words) for each in negations)
