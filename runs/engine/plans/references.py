"""References to earlier outputs, `${steps.2}` and `${steps.2.items[0].path}`, and in a loop to `${item}`."""

import re
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import dataclass

from runs.engine.plans.urls import is_url, join_url
from runs.engine.values import Json, as_text, place

Path = tuple[str | int, ...]

# In a loop, the current element is kept among the outputs under this number, which is no step's.
ITEM = -1

# An MCP tool's text is kept beside its structured content. Content that is no object has to be wrapped for that.
MCP_TEXT, MCP_VALUE = "_mcp_text", "_mcp_value"

# `${HOME}` is ordinary text. Only what begins like a reference is looked at more closely.
_TOKEN = re.compile(r"\$\$\{|\$\{\s{0,8}(?i:steps?)(?![A-Za-z_]{2})[^{}\n]{0,500}\}?")
_TOKEN_IN_LOOP = re.compile(rf"{_TOKEN.pattern}|(?P<item>\$\{{\s{{0,8}}item\s{{0,8}}(?:[.\[][^{{}}\n]{{0,500}})?\}})")
_PARTS = r"((?:\.[^.\[\]]+|\[[0-9]{1,9}\])*)"
_REFERENCE = re.compile(rf"\$\{{steps\.([0-9]{{1,9}}){_PARTS}\}}")
_ITEM_REFERENCE = re.compile(rf"\$\{{item{_PARTS}\}}")
# No programming language has `${step.2}` or `${step 2}`, so these are always mistyped references.
_TYPO = re.compile(r"\$\{\s*steps?\s*(?:\.\s*|[\s#]+)[0-9]", re.IGNORECASE)
# `${step2}`, `${steps[2]}`, `${step.output}` and `${steps.summary}` are mistyped references in prose, but also valid
# JavaScript.
_TYPO_OR_CODE = re.compile(r"\$\{\s*[Ss]tep(?:s?[_\[:-]?[0-9]|\.(?:output|result)\b|s\.(?!length\b|size\b)[\w.]+\s*\})")
_BACKTICK = re.compile(r"(?<![`\\])`(?!`)")
_NEEDS_ESCAPE = re.compile(r"(?<=\$)\$\{|\$\{(?=\s{0,8}(?i:step))")
_NEEDS_ESCAPE_IN_LOOP = re.compile(rf"{_NEEDS_ESCAPE.pattern}|\$\{{(?=\s{{0,8}}item)")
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


def split(text: str, *, in_loop: bool = False) -> list[str | Reference]:
    """A string as its literal pieces and its references. Outside a loop, `${item}` is literal."""
    pieces: list[str | Reference] = []
    position = counted = backticks = 0
    for token in (_TOKEN_IN_LOOP if in_loop else _TOKEN).finditer(text):
        backticks += len(_BACKTICK.findall(text, counted, token.start()))
        counted = token.start()
        if token[0] == "$${":
            pieces += [text[position : token.start()], "${"]
        elif token.lastgroup == "item" or _is_meant_as_reference(token, is_in_code=backticks % 2 == 1):
            pieces += [text[position : token.start()], _parse(token[0])]
        else:
            continue
        position = token.end()
    return [piece for piece in (*pieces, text[position:]) if piece]


def _is_meant_as_reference(token: re.Match[str], *, is_in_code: bool) -> bool:
    """Whether the token was meant as a reference. `is_in_code` means between backticks, as in JavaScript."""
    runs_into_reference = token[0].endswith("$") and token.string.startswith("{steps.", token.end())
    is_whole_value = token[0] == token.string and token[0].lower() != "${step}"
    is_typo = _TYPO.match(token[0]) or (not is_in_code and _TYPO_OR_CODE.match(token[0]))
    return bool(is_typo or is_whole_value or runs_into_reference)


def _parse(text: str) -> Reference:
    if match := _REFERENCE.fullmatch(text):
        return Reference(text, int(match[1]), _path(match[2]))
    if match := _ITEM_REFERENCE.fullmatch(text):
        return Reference(text, ITEM, _path(match[1]))
    return Reference(text, None)


def _path(parts: str) -> Path:
    return tuple(key or int(index) for key, index in _PART.findall(parts))


def strings(value: Json, where: Path = ()) -> Iterator[tuple[Path, str]]:
    if isinstance(value, str):
        yield where, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from strings(item, (*where, key))


def argument_name(where: Path) -> str:
    """The nearest name above a value, which for an item of a list is the list's."""
    return next((part for part in reversed(where) if isinstance(part, str)), "")


def uses(args: Json, *, in_loop: bool = False) -> Iterator[Use]:
    for where, text in strings(args):
        pieces = split(text, in_loop=in_loop)
        yield from (Use(where, p, len(pieces) == 1) for p in pieces if isinstance(p, Reference))


def steps_named(value: Json) -> set[int]:
    """The steps whose outputs the value refers to."""
    return {use.reference.step for use in uses(value) if use.reference.step is not None}


def each_string(value: Json, convert: Callable[[str, Path], Json], where: Path = ()) -> Json:
    if isinstance(value, dict):
        return {key: each_string(item, convert, (*where, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [each_string(item, convert, (*where, index)) for index, item in enumerate(value)]
    return convert(value, where) if isinstance(value, str) else value


def unescaped(args: Json) -> Json:
    """The arguments as far as they are known: escapes are undone, and references stay as they are written."""
    return each_string(args, lambda text, _: "".join(p if isinstance(p, str) else p.text for p in split(text)))


def repoint(args: Json, ids: Mapping[int, int]) -> Json:
    """The arguments with their references changed to the steps' new ids."""

    def moved(token: re.Match[str]) -> str:
        match = _REFERENCE.fullmatch(token[0])
        return f"${{steps.{ids[int(match[1])]}{match[2]}}}" if match and int(match[1]) in ids else token[0]

    return each_string(args, lambda text, _: _TOKEN.sub(moved, text))


def look_up(reference: Reference, where: Path, outputs: Mapping[int, Json]) -> Json:
    """The value that a reference names. Raises BadReference."""
    if reference.step is None or reference.step not in outputs:
        raise BadReference(f"`{reference.text}` names a step that left no output.", where)
    value = _referred_to(outputs[reference.step], reference.path)
    for depth, part in enumerate(reference.path, 1):
        is_item = isinstance(value, list) and isinstance(part, int) and part < len(value)
        if not is_item and not (isinstance(value, dict) and part in value):
            owner = "The item" if reference.step == ITEM else f"The output of step {reference.step}"
            raise BadReference(f"{owner} has no `{place(reference.path[:depth])}`.", where)
        value = value[part]
    return value


def _referred_to(output: Json, path: Path) -> Json:
    """A reference means an MCP tool's structured content, unless it asks for the text by name."""
    if not isinstance(output, dict) or MCP_TEXT not in output or path[:1] == (MCP_TEXT,):
        return output
    return output.get(MCP_VALUE, {name: value for name, value in output.items() if name != MCP_TEXT})


def fill(args: Json, outputs: Mapping[int, Json], may_be_url: Callable[[Path], bool] = lambda _: False) -> Json:
    """The arguments with the outputs in them, in one pass: an output is never searched for references.

    Raises BadReference.
    """

    def filled(text: str, where: Path) -> Json:
        written = split(text, in_loop=ITEM in outputs)
        parts = [(p, False) if isinstance(p, str) else (look_up(p, where, outputs), True) for p in written]
        if argument_name(where) == "path":
            # The line end of a one-line file or reply would become a part of the file's name.
            parts = [(v.rstrip("\r\n") if is_output and isinstance(v, str) else v, is_output) for v, is_output in parts]
        if len(parts) == 1:
            return parts[0][0]
        pieces = [(as_text(value), is_output) for value, is_output in parts]
        if not (pieces and may_be_url(where) and is_url(argument_name(where), pieces)):
            return "".join(piece for piece, _ in pieces)
        try:
            return join_url(pieces)
        except ValueError as error:
            raise BadReference(f"{error}, so `{place(where)}` would lead somewhere else.", where) from None

    return each_string(args, filled)


def escape(text: str, *, in_loop: bool = False) -> str:
    """Text that stays literal when it is put in an argument."""
    return (_NEEDS_ESCAPE_IN_LOOP if in_loop else _NEEDS_ESCAPE).sub("$${", text)


def escaped(args: Json) -> Json:
    """Real values as a plan would have to write them."""
    return each_string(args, lambda text, _: escape(text))


def loses_dollar(text: str, steps: Container[int]) -> bool:
    """Whether it holds a `$${` that its author may have meant as a dollar sign and then something else.

    That is so in JavaScript's `$${price}`, and before a reference to one of `steps`.
    """
    for escaped in re.finditer(r"(?<!\$)\$(?=\$\{)", text):
        reference = _REFERENCE.match(text, escaped.end())
        if reference is None or int(reference[1]) in steps:
            return True
    return False
