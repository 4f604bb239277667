"""People's names in a schedule. Someone with no calendar counts as always free, so a typo would book them wrongly."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

import regex

from runs.engine.deadline import check_time

_JOINERS = re.compile(r"[,/&+|\n]|\band\b")


class Spellings:
    """Gives the first spelling of names that differ only in letter case, spaces or Unicode form."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._first: dict[str, str] = {}
        for name in names:
            self.of(name)

    def of(self, name: str) -> str:
        return self._first.setdefault(" ".join(_folded(name).split()), name.strip())


def _folded(name: str) -> str:
    return regex.sub(r"\p{Default_Ignorable_Code_Point}", "", unicodedata.normalize("NFKC", name)).casefold()


def separate(names: str) -> list[str]:
    """Mail programs write several people as `A; B`. A comma can be part of one name, as in `Lee, Jo`."""
    return [name for name in re.split("[;\N{FULLWIDTH SEMICOLON}]", names) if name.strip()] or [names]


def typos(attending: Collection[str], owners: Collection[str], idle: Collection[str]) -> Iterator[str]:
    """Messages about names that look like typos. `owners` have a calendar; `idle` owners attend no meeting."""
    for person in dict.fromkeys([*attending, *owners]):
        if not re.sub(r"""[\s"'“”〃^-]""", "", person):
            yield "A row has no person's name. Give each row of `busy` and `free`, and each attendee, a name."
    for person in (person for person in attending if person not in owners):
        other = _nearest(person, idle, cutoff=0.75) or _nearest(person, [*owners, *attending], cutoff=0.8)
        if other is not None:
            yield (
                f"`{person}` has no calendar, and would count as always free, but looks like `{other}`. Spell them "
                f"alike, and list each person separately. If the name is right, give `{person}` an empty `busy` list."
            )
    for owner in idle:
        if (other := _nearest(owner, [person for person in attending if person in owners], cutoff=0.8)) is not None:
            yield (
                f"`{owner}` has a calendar but attends nothing, and looks like `{other}`. Spell them alike, and give "
                f"each person rows of their own. If the name is right, remove the times of `{owner}`."
            )


def _nearest(name: str, others: Iterable[str], cutoff: float) -> str | None:
    check_time()
    return next((other for other in others if other != name and _are_alike(name, other, cutoff)), None)


@lru_cache(maxsize=10_000)
def _pieces(name: str) -> tuple[frozenset[str], tuple[str, ...]]:
    """The people that a name may list, and its words, all without accents."""
    plain = regex.sub(r"(?<=\p{Latin})\p{Mn}+", "", unicodedata.normalize("NFD", _folded(name)))
    return frozenset(filter(None, map(str.strip, _JOINERS.split(plain)))), tuple(regex.findall(r"[^\W_]+", plain))


def _are_alike(one: str, other: str, cutoff: float) -> bool:
    (listed, words), (other_listed, other_words) = _pieces(one), _pieces(other)
    if not words or not other_words:
        return False
    # `A, B` and `B, C`; `Alice` and `Alice Smith`.
    if listed & other_listed or set(words) <= set(other_words) or set(other_words) <= set(words):
        return True
    # `Room 1` and `Room 2`, or `Team A` and `Team B`, are told apart on purpose.
    text, other_text = "".join(words), "".join(other_words)
    is_lettered = all(len(word) == 1 for word in set(words) ^ set(other_words))
    if is_lettered or re.findall(r"\d+", text) != re.findall(r"\d+", other_text):
        return False
    return bool(difflib.get_close_matches(text, [other_text], cutoff=cutoff))
