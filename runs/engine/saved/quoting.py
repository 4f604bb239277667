"""How an input's value is written in each kind of argument, so that it stays data there."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from urllib.parse import quote

from runs.engine.saved.inputs import BadInput, Input, InputType
from runs.engine.values import shorten

_AFTER_HOST = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://[^/?#]*[/?#]|/[^/]|[^?]*\?")


class Syntax(Enum):
    TEXT = auto()
    PATH = auto()
    GLOB = auto()
    PATTERN = auto()
    REPLACEMENT = auto()  # the new text that goes with a pattern
    URL = auto()
    SHELL = auto()
    CODE = auto()  # a language that we cannot quote for, or a name that selects what the step does


@dataclass(frozen=True)
class Slot:
    """An input at its place in an argument."""

    input: Input
    text: str  # its value
    before: str  # all that the argument holds in front of it

    def misplaced(self, where: str, advice: str = "Give it the type `choice`, or take it out there.") -> BadInput:
        return BadInput(f"`{self.input.placeholder}` stands {where}, where it could be more than data. {advice}")

    def unusable(self, why: str) -> BadInput:
        return BadInput(f"The input `{self.input.name}` cannot be `{shorten(self.text)}`: {why}.")


def quoted(slot: Slot, syntax: Syntax) -> str:
    """The value as it is to be written. A shell command's values become variables instead. Raises BadInput."""
    match syntax:
        case Syntax.PATH:
            return _in_path(slot)
        case Syntax.GLOB:
            return re.sub(r"[*?\[\]\\]|^[!#]| $", r"\\\g<0>", _in_path(_not_escaped(slot)))
        case Syntax.PATTERN:
            return re.escape(_not_escaped(slot).text)
        case Syntax.REPLACEMENT:
            # After `\1`, a digit would become a part of the group's number.
            special = r"[\\$]|^\d" if re.search(r"\\\d+$", slot.before) else r"[\\$]"
            return re.sub(special, lambda found: rf"\x{ord(found[0]):02x}", _not_escaped(slot).text, flags=re.ASCII)
        case Syntax.URL:
            return _in_url(slot)
        case Syntax.CODE if slot.input.is_free:
            raise slot.misplaced("in code, or in a name that selects what the step does")
        case _:
            return slot.text


def _not_escaped(slot: Slot) -> Slot:
    if (len(slot.before) - len(slot.before.rstrip("\\"))) % 2:
        raise slot.misplaced("right after a backslash", "Take the backslash out, or double it.")
    return slot


def _in_path(slot: Slot) -> str:
    if slot.input.type is InputType.TEXT and (re.search(r"[/\\\x00-\x1f]", slot.text) or _is_only_dots(slot)):
        raise slot.unusable(
            "a `text` is a part of one file's or folder's name, so it can have no slash and not only dots. "
            "An input for a whole path needs the type `path`"
        )
    if slot.input.type is InputType.PATH and slot.before and "." in slot.text.split("/"):
        raise slot.unusable("together with what is in front of it, a folder `.` could lead somewhere else")
    return slot.text


def _is_only_dots(slot: Slot) -> bool:
    return not slot.text.strip(".")


def _in_url(slot: Slot) -> str:
    if not _AFTER_HOST.match(slot.before):
        if slot.input.type is not InputType.CHOICE:
            raise slot.misplaced("before the end of an address's host")
        return slot.text
    if re.search("[?#]", slot.before):
        return quote(slot.text, safe="")
    if slot.input.type is InputType.PATH:
        return quote(_in_path(slot))
    if _is_only_dots(slot):
        raise slot.unusable("the address would lead somewhere else")
    return quote(slot.text, safe="")
