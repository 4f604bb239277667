"""Which parts of two sequences are the same. Diffs and the writing tools both rest on this."""

import io
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein

# The shortest diff takes one bit of memory for each pair of an old item and a new one.
_MOST_PAIRS = 400_000_000
# Past that, the time grows with the length times the number of changes. This much takes a few seconds.
_MOST_WORK = 10_000_000_000


class Block(NamedTuple):
    """A part of the old sequence, and the part of the new one that stands in its place."""

    is_same: bool
    old: slice
    new: slice


def split_lines(text: str) -> list[str]:
    """The lines with their ends. Unlike `str.splitlines`, this breaks only where an editor does."""
    return io.StringIO(text, newline="").readlines()


def count_line_ends(text: str) -> int:
    return text.count("\n") + text.count("\r") - text.count("\r\n")


def line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def align(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Block]:
    """Blocks that cover both sequences in order, by turns the same and different."""
    blocks: list[Block] = []
    for tag, old_start, old_end, new_start, new_end in _operations(old, new):
        is_same = tag == "equal"
        if blocks and blocks[-1].is_same == is_same:
            last = blocks.pop()
            old_start, new_start = last.old.start, last.new.start
        blocks.append(Block(is_same, slice(old_start, old_end), slice(new_start, new_end)))
    return blocks


def _operations(old: Sequence[Hashable], new: Sequence[Hashable]) -> Sequence[tuple[str, int, int, int, int]]:
    # The library compares items by their hashes, and two different lines could share one. Two numbers cannot.
    numbers: dict[Hashable, int] = {}
    before, after = ([numbers.setdefault(item, len(numbers)) for item in side] for side in (old, new))
    if len(old) * len(new) <= _MOST_PAIRS:
        return Indel.opcodes(before, after).as_list()
    most_changes = _MOST_WORK // max(len(old), len(new))
    changes = Levenshtein.distance(before, after, score_cutoff=most_changes, score_hint=0)
    if changes > most_changes:
        return [("replace", 0, len(old), 0, len(new))]
    return Levenshtein.opcodes(before, after, score_hint=changes).as_list()
