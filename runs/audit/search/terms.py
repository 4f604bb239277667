"""The search terms of a text, a plan or an event.

A term is a short hash. So the index is not a second copy of text that may have to be removed, nothing that a person
types is ever query syntax, and both databases agree on what a word is.
"""

import base64
import hashlib
import posixpath
import unicodedata
from collections.abc import Iterator
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise
from urllib.parse import unquote

import regex
from anyascii import anyascii

from runs.engine.tools import BUILT_IN
from runs.engine.values import Json
from runs.models import EventKind, Project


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
    EventKind.PLAN_APPROVED,
    EventKind.PLAN_REJECTED,
    EventKind.REVISION_REQUESTED,
    EventKind.STEP_CONFIRMED,
    EventKind.STEP_REJECTED,
    EventKind.STEP_SETTLED,
    EventKind.STEP_SKIPPED,
    EventKind.RUN_CANCELLED,
    EventKind.OUTSIDE_APPROVED,
    EventKind.OUTSIDE_DENIED,
    EventKind.GRANT_GIVEN,
    EventKind.GRANT_APPROVED,
    EventKind.GRANT_REVOKED,
    EventKind.STANDING_GIVEN,
    EventKind.STANDING_REVOKED,
)

# These scripts put no spaces between words, or none before a word's particles. Their text is found by each character
# and each pair of neighbours, so that a word is found inside a longer run but not where its characters are scattered.
_SCRIPTS = ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar")
_LETTER = r"[\p{L}\p{N}\p{M}]"
_UNSPACED = "[" + "".join(rf"\p{{{script}}}" for script in _SCRIPTS) + "\N{KATAKANA-HIRAGANA PROLONGED SOUND MARK}]"
_UNSPACED_RUN = regex.compile(rf"[{_LETTER}&&{_UNSPACED}]+", regex.V1)
_WORD = regex.compile(rf"[{_LETTER}--{_UNSPACED}]+", regex.V1)
# Accents, the vowel points of Hebrew and Arabic, and invisible characters such as the soft hyphen.
_OPTIONAL = regex.compile(r"[\u0300-\u036f\p{DI}[\p{Mn}&&[\p{scx=Hebrew}\p{scx=Arabic}]]]+", regex.V1)
# Such as đ, ø and ł, which Unicode does not take apart into a letter and an accent.
_SPECIAL_LATIN = regex.compile(r"[\p{Latin}--\p{ASCII}]+", regex.V1)
_ONE_WORD_OR_A_FILE_NAME = regex.compile(r"\S+|[^/\\\n]*[/\\].*|.*\.\w{1,10}")
_BUILT_IN = frozenset(tool.name for tool in BUILT_IN)
_LONGEST, _LONGEST_PATH, _DEEPEST_FOLDER = 200, 4096, 32


@lru_cache(maxsize=50_000)
def term(facet: Facet, value: str) -> str:
    digest = hashlib.blake2b(f"{facet}:{value}".encode(errors="replace"), digest_size=5).digest()
    return base64.b32encode(digest).decode().lower()


def words(text: str) -> set[str]:
    """The terms of a text's words, without regard to case, accents, width or a plural's s."""
    plain = _OPTIONAL.sub("", unicodedata.normalize("NFKD", " ".join(set(text.split()))).casefold())
    plain = _SPECIAL_LATIN.sub(lambda match: anyascii(match[0]).lower(), unicodedata.normalize("NFC", plain))
    whole = {word[:_LONGEST] for word in _WORD.findall(plain)}
    found = {word.removesuffix("s") if len(word) > 3 else word for word in whole}
    for run in _UNSPACED_RUN.findall(plain):
        found.update(run, map("".join, pairwise(run)))
    return {term(Facet.WORD, word) for word in found}


def tool(name: str) -> str:
    return term(Facet.TOOL, name[:_LONGEST].casefold())


def file(path: str) -> str:
    return term(Facet.FILE, _normal(path))


def _normal(path: str) -> str:
    """The path as it is indexed: relative if it is in the workspace, and otherwise without its first slash."""
    path = _folded(unquote(path.removeprefix("file://")) if path.startswith("file://") else path)
    if path.startswith("/") or path[1:3] == ":/":
        workspaces = (folder for each in Project.objects.all() for folder in (each.workspace, each.real_workspace))
        roots = (f"{_folded(str(folder))}/" for folder in workspaces)
        path = next((path.removeprefix(root) for root in roots if path.startswith(root)), path)
    return path.lstrip("/")


def _folded(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path[:_LONGEST_PATH].casefold()).replace("\\", "/"))


def of_tool(name: str) -> set[str]:
    """The terms of a tool. An MCP tool is also found by its server's name."""
    return {tool(name), tool(name.partition(".")[0])}


def of_file(path: str) -> set[str]:
    """The terms of a file. It is also found by its name alone, and by each folder above it."""
    parts = _normal(path).split("/")
    folders = ("/".join(parts[:depth]) for depth in range(1, min(len(parts), _DEEPEST_FOLDER)))
    return {file(each) for each in (path, parts[-1], *folders)}


def of_text(value: Json, *, with_keys: bool = False) -> set[str]:
    """The terms of the words in a value. `with_keys` is for tools' outputs: our own keys would match everywhere."""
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
            case _, {"tool": str(name), "args": dict(args)} if name not in _BUILT_IN:
                found.update(*map(of_file, _possible_paths(args)))
    return found


def _possible_paths(args: Json) -> Iterator[str]:
    """Every argument that could be a path, since another program's tool can give a path any name."""
    for _, item in _items(args):
        if isinstance(item, str) and len(item) <= _LONGEST_PATH and _ONE_WORD_OR_A_FILE_NAME.fullmatch(item):
            yield item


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
