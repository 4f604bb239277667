"""What a text, a plan or an event is found by.

A term is a short hash. So the index is no second copy of text that may have to be removed, nothing that a person
types is ever query syntax, and both databases agree on what a word is.
"""

import base64
import hashlib
import posixpath
import unicodedata
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache

import regex

from runs.engine.values import Json
from runs.models import Kind


class Facet(StrEnum):
    WORD = "word"
    PERSON = "person"
    TOOL = "tool"
    FILE = "file"
    KIND = "kind"


class Group(StrEnum):
    """Kinds of event that are asked for together."""

    DECISIONS = "decisions"
    OVERRIDES = "overrides"  # the approvals that have a reason to override
    SYSTEM = "system"  # all of the system chain


DECISIONS = (
    Kind.PLAN_APPROVED,
    Kind.PLAN_REJECTED,
    Kind.REVISION_REQUESTED,
    Kind.STEP_CONFIRMED,
    Kind.STEP_REJECTED,
    Kind.STEP_SETTLED,
    Kind.STEP_SKIPPED,
    Kind.RUN_CANCELLED,
)

# These scripts put no spaces between words, so each of their characters counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[{_UNSPACED}]|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+", regex.V1)
_ACCENTS = regex.compile(r"[\u0300-\u036f]+")
_LONGEST, _DEEPEST_FOLDER = 200, 32


@lru_cache(maxsize=50_000)
def term(facet: Facet, value: str) -> str:
    digest = hashlib.blake2b(f"{facet}:{value}".encode(errors="replace"), digest_size=5).digest()
    return base64.b32encode(digest).decode().lower()


def words(text: str) -> set[str]:
    """Without regard to case, accents or a plural's s."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", " ".join(set(text.split()))).casefold())
    found = {word[:_LONGEST] for word in _WORD.findall(plain)}
    return {term(Facet.WORD, word.removesuffix("s") if len(word) > 3 else word) for word in found}


def tool(name: str) -> str:
    return term(Facet.TOOL, name[:_LONGEST].casefold())


def file(path: str) -> str:
    return term(Facet.FILE, _normal(path))


def _normal(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path[:4096]).replace("\\", "/")).casefold()


def of_tool(name: str) -> set[str]:
    """An MCP tool is also found by its server."""
    return {tool(name), tool(name.partition(".")[0])}


def of_file(path: str) -> set[str]:
    """A file is also found by its name alone, and by each folder above it."""
    parts = _normal(path).split("/")
    folders = ("/".join(parts[:depth]) for depth in range(1, min(len(parts), _DEEPEST_FOLDER)))
    return {file(each) for each in (path, parts[-1], *folders)}


def of_text(value: Json, *, with_keys: bool = False) -> set[str]:
    """The keys of our own structures would match everywhere. Those of a tool's output are part of what it said."""
    items = list(_items(value))
    found = {str(item) for _, item in items if type(item) in (str, int, float)}
    return words(" ".join(found | {key for key, _ in items if with_keys}))


def of_calls(value: Json) -> set[str]:
    """The tools and files that a plan, a call or a cause names."""
    found: set[str] = set()
    for key, item in _items(value):
        match key, item:
            case "tool", str():
                found |= of_tool(item)
            case "path", str():
                found |= of_file(item)
            case "files", dict():
                found.update(*map(of_file, item))
    return found


def _items(value: Json) -> Iterator[tuple[str, Json]]:
    """Every value at any depth, with its key."""
    waiting = [("", value)]
    while waiting:
        key, item = waiting.pop()
        yield key, item
        if isinstance(item, dict):
            waiting += item.items()
        elif isinstance(item, list):
            waiting += (("", each) for each in item)
