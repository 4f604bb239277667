"""Inputs in a shell command. Each is assigned to a variable on a line of its own, before anything else is read."""

import re
from collections.abc import Sequence

from runs.engine.plans.references import Reference
from runs.engine.saved.quoting import Slot
from runs.engine.tools.shell_references import UNSAFE_PLACES, places_of, variable_at

_AS_ARGUMENT = "Write it as an argument, bare or in double quotes."
_INTERPRETER = r"(?:(?:ba|da|z)?sh|python[\d.]*|node|perl|ruby)"
_OPTION = r"(?:-\w*[oWX]\s+\w+|--?\w\S*)"  # as in `-o pipefail`, a few take a value
# The word after one of these is a program, or a file that is run.
_RUNS_NEXT_WORD = rf"(?:[!{{.]|if|elif|while|until|source|command|time|nohup|nice|sudo|timeout\s+\d\S*|{_INTERPRETER})"
_NAMES_PROGRAM = re.compile(
    r"(?:^|[;&|(]|(?<!\\)\n|\b(?:then|else|do|exec|env|xargs)\s)"
    rf"""\s*(?:(?>\w+=\S*|{_OPTION}|{_RUNS_NEXT_WORD}(?=\s))\s+)*[\w./"-]*\Z"""
)
# One word can be made of several parts, each in quotes of its own, as `'print("'${inputs.x}'")'` is.
_PART_OF_WORD = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s'"\\;&|])"""
_IS_EVALUATED = re.compile(
    rf"\b(?:eval\s(?:{_PART_OF_WORD}|[ \t])*"
    rf"|{_INTERPRETER}\s+(?>{_OPTION}\s+)*(?:-\w*[ce]|--eval)\s+{_PART_OF_WORD}*"
    # The first argument of these is their program. `-v` and `-F` take a value, which is data.
    rf"|(?:[gm]?awk|sed)\s+(?:-[vF]\s*+{_PART_OF_WORD}++\s+|-(?![vF])\S*\s+)*(?!-){_PART_OF_WORD}*"
    rf"|sed\s[^;&|\n]*\s-e\s+{_PART_OF_WORD}*)"
    r"""(?:"(?:[^"\\]|\\.)*)?\Z""",
    re.DOTALL,
)
_PIPES_TO_INTERPRETER = re.compile(rf"(?<!\|)\|[ \t]*{_INTERPRETER}(?:[ \t]+-\w*)*[ \t]*(?:[;&|)\n]|\Z)")
_BEGINS_WORD = re.compile(r'\s"?\Z')
_OPTIONS_ENDED = re.compile(r"\s--\s[^;&|\n]*\Z")
_LOOKED_AT = 2_000  # characters on each side of an input


def with_assignments(pieces: Sequence[str | Reference | Slot]) -> list[str | Reference]:
    """The command's pieces with a variable for each input, after the lines that set those. Raises BadInput."""
    places = iter(places_of(pieces))
    values: dict[str, str] = {}
    script: list[str | Reference] = []
    for index, piece in enumerate(pieces):
        place = "" if isinstance(piece, str) else next(places)
        if isinstance(piece, Slot):
            _check(piece, place, after="".join(each if isinstance(each, str) else "x" for each in pieces[index + 1 :]))
            name = f"INPUT_{piece.input.name.upper()}"
            values[name] = piece.text.replace("'", "'\\''")
            script.append(variable_at(name, place))
        else:
            script.append(piece)
    return [*(f"{name}='{value}'\n" for name, value in values.items()), *script]


def _check(slot: Slot, place: str, after: str) -> None:
    if place in UNSAFE_PLACES:
        raise slot.misplaced(UNSAFE_PLACES[place], _AS_ARGUMENT)
    if not slot.input.is_free:
        return
    before = slot.before[-_LOOKED_AT:]
    if _IS_EVALUATED.search(before) or _PIPES_TO_INTERPRETER.search(after[:_LOOKED_AT]):
        raise slot.misplaced("in the code that the command runs", _AS_ARGUMENT)
    # Inside quotes that were opened earlier, a `;` or a line break begins no command.
    if (start := _NAMES_PROGRAM.search(before)) and (place != '"' or '"' in start[0]):
        raise slot.misplaced("in the name of a program")
    if slot.text.startswith("-") and _BEGINS_WORD.search(before) and not _OPTIONS_ENDED.search(before):
        raise slot.unusable("the command would take it for an option, unless the plan has `--` in front of it")
