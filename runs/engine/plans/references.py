"""References to earlier outputs: `${steps.2}`, `${steps.2.items[0].path}`."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from runs.engine.values import Json, as_text, place

Path = tuple[str | int, ...]

# `${HOME}` is ordinary text. Only what looks like an attempt at a reference is taken as one.
_TOKEN = re.compile(r"\$\$\{|\$\{\s{0,8}(?i:steps?)(?![A-Za-z_]{2})[^{}\n]{0,500}\}?")
_REFERENCE = re.compile(r"\$\{steps\.([0-9]{1,9})((?:\.[^.\[\]]+|\[[0-9]{1,9}\])*)\}")
_PART = re.compile(r"\.([^.\[\]]+)|\[([0-9]+)\]")


class BadReference(LookupError):
    def __init__(self, message: str, where: Path = ()) -> None:
        super().__init__(message)
        self.where = where


@dataclass(frozen=True)
class Reference:
    text: str
    step: int | None  # None when the reference is malformed
    path: Path = ()


@dataclass(frozen=True)
class Use:
    """A reference at its place in a step's arguments."""

    where: Path
    reference: Reference
    whole: bool


def split(text: str) -> list[str | Reference]:
    """A string as its literal pieces and its references."""
    pieces: list[str | Reference] = []
    position = 0
    for token in _TOKEN.finditer(text):
        pieces += [text[position : token.start()], "${" if token[0] == "$${" else _parse(token[0])]
        position = token.end()
    return [piece for piece in (*pieces, text[position:]) if piece]


def _parse(text: str) -> Reference:
    match = _REFERENCE.fullmatch(text)
    if not match:
        return Reference(text, None)
    return Reference(text, int(match[1]), tuple(key or int(i) for key, i in _PART.findall(match[2])))


def strings(value: Json, where: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield where, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, (*where, key))


def uses(args: Json) -> Iterator[Use]:
    for where, text in strings(args):
        pieces = split(text)
        yield from (Use(where, p, len(pieces) == 1) for p in pieces if isinstance(p, Reference))


def _each_string(value: Json, convert: Callable[[str, Path], Json], where: Path = ()) -> Json:
    if isinstance(value, dict):
        return {key: _each_string(item, convert, (*where, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_string(item, convert, (*where, index)) for index, item in enumerate(value)]
    return convert(value, where) if isinstance(value, str) else value


def substitute(args: Json, replace: Callable[[Reference, Path], Json]) -> Json:
    """One pass over the arguments: what `replace` returns is never looked at again."""

    def filled(text: str, where: Path) -> Json:
        parts = [replace(piece, where) if isinstance(piece, Reference) else piece for piece in split(text)]
        return parts[0] if len(parts) == 1 else "".join(map(as_text, parts))

    return _each_string(args, filled)


def repoint(args: Json, ids: Mapping[int, int]) -> Json:
    """The arguments with their references led to the steps' new ids."""

    def moved(token: re.Match[str]) -> str:
        match = _REFERENCE.fullmatch(token[0])
        return f"${{steps.{ids[int(match[1])]}{match[2]}}}" if match and int(match[1]) in ids else token[0]

    return _each_string(args, lambda text, _: _TOKEN.sub(moved, text))


def fill(args: Json, outputs: Mapping[int, Json]) -> Json:
    def look_up(reference: Reference, where: Path) -> Json:
        if reference.step is None or reference.step not in outputs:
            raise BadReference(f"`{reference.text}` names a step that left no output.", where)
        value = outputs[reference.step]
        for depth, part in enumerate(reference.path, 1):
            is_item = isinstance(value, list) and isinstance(part, int) and part < len(value)
            if not is_item and not (isinstance(value, dict) and part in value):
                missing = place(reference.path[:depth])
                raise BadReference(f"The output of step {reference.step} has no `{missing}`.", where)
            value = value[part]
        return value

    return substitute(args, look_up)


def escape(text: str) -> str:
    """Text that stays literal when it is put in an argument."""
    return text.replace("${", "$${")
