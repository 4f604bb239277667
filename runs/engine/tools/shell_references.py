"""References in a shell command. Each becomes a variable, so that the shell never reads an output as code."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from runs.engine.plans.references import ITEM, Reference, look_up, split
from runs.engine.values import Json, as_text

_SLOT = "\0"  # stands for a reference while the command is read; a command cannot hold this character
_BARE, _DOUBLE = "(", '"'
# Where a variable would not be expanded, or where the shell would go on to interpret its value.
UNSAFE_PLACES = {
    "'": "in single quotes",
    "$'": "in single quotes",
    "<<": "in a here-document",
    "`": "between backticks",
    "((": "in arithmetic",
    "$[": "in arithmetic",
    "${": "inside another `${...}`",
    "\\": "right after a backslash",
    "$": "right after a `$`",
}
_CLOSERS = {"(": ")", '"': '"', "'": "'", "$'": "'", "`": "`", "((": "))", "$[": "]", "${": "}"}
_EXPANSION = re.compile(r"\$\(\(|\$\(|\$\{|\$\[|`")
_OPENER = re.compile(r"""\$'|['"]|\(\(|\(""")
_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)""")
_WORD_ENDS = " \t\n;&|()"


def misplaced(command: str, *, in_loop: bool = False) -> Iterator[str]:
    """What is wrong with the references in a command, as it is written in a plan."""
    pieces = split(command, in_loop=in_loop)
    references = [piece for piece in pieces if isinstance(piece, Reference)]
    if len(references) == 1 and not "".join(piece for piece in pieces if isinstance(piece, str)).strip():
        yield "A reference is passed as data, so it cannot be the whole command. To run it, give it to `sh` as `stdin`."
        return
    for reference, place in zip(references, places_of(pieces), strict=True):
        if place in UNSAFE_PLACES:
            yield (
                f"`{reference.text}` stands {UNSAFE_PLACES[place]}, where it cannot be passed as data. "
                "Write it bare or in double quotes, or give it to the command as `stdin`."
            )


def with_variables(command: str, outputs: Mapping[int, Json]) -> tuple[str, dict[str, str]]:
    """The command with a variable in place of each reference, and the variables' values. Raises BadReference."""
    pieces = split(command, in_loop=ITEM in outputs)
    places, names, values, script = iter(places_of(pieces)), dict[str, str](), {}, []
    for piece in pieces:
        if isinstance(piece, str):
            script.append(piece)
            continue
        name = names.setdefault(piece.text, f"AGENTUI_VALUE_{len(names) + 1}")
        values[name] = as_text(look_up(piece, ("command",), outputs))
        script.append(variable_at(name, next(places)))
    return "".join(script), values


def variable_at(name: str, place: str) -> str:
    """How to write a variable so that its value is one word, or a part of one."""
    return f"${{{name}}}" if place == _DOUBLE else f'"${{{name}}}"'


def places_of(pieces: Sequence[object]) -> list[str]:
    """For each piece of a command that is not text, the quotes or brackets that it stands in."""
    text = "".join(piece.replace(_SLOT, " ") if isinstance(piece, str) else _SLOT for piece in pieces)
    return _Reader(text).places() if _SLOT in text else []


@dataclass
class _Reader:
    """Follows the shell's quoting. A mistake here can split a value into words, but cannot make the shell run it."""

    text: str
    at: int = 0
    found: list[str] = field(default_factory=list)
    opened: list[str] = field(default_factory=list)
    unsafe: list[str] = field(default_factory=list)  # those of `opened` that are
    documents: list[tuple[str, bool]] = field(default_factory=list)  # their last lines, and if tabs may precede those

    def places(self) -> list[str]:
        """For each reference, what it stands in."""
        while self.at < len(self.text):
            self._step(self.opened[-1] if self.opened else _BARE)
        return self.found

    def _step(self, inside: str) -> None:
        text, at = self.text, self.at
        if text[at] == _SLOT:
            self._pass(at + 1, inside)
        elif self.opened and text.startswith(_CLOSERS[inside], at):
            self.at += len(_CLOSERS[self.opened.pop()])
            if inside in UNSAFE_PLACES:
                self.unsafe.pop()
        elif inside == "'":
            self.at += 1
        elif text[at] == "\\" or text.startswith(("$$", f"${_SLOT}"), at):
            self._pass(at + 2, text[at])
        elif inside in ("$'", "`"):
            self.at += 1
        elif opener := _EXPANSION.match(text, at) or (inside != _DOUBLE and _OPENER.match(text, at)):
            self.at = opener.end()
            self.opened.append({"$((": "((", "$(": "("}.get(opener[0], opener[0]))
            self.unsafe += [self.opened[-1]] * (self.opened[-1] in UNSAFE_PLACES)
        elif inside == _BARE and not self.unsafe:
            self._step_in_command()
        else:
            self.at += 1

    def _step_in_command(self) -> None:
        text, at = self.text, self.at
        if text[at] == "#" and (at == 0 or text[at - 1] in _WORD_ENDS):
            self._pass(self._line_end(at), _BARE)
        elif text.startswith("<<<", at):
            self.at += 3
        elif document := _HERE_DOCUMENT.match(text, at):
            self.documents.append((re.sub(r"""['"\\]""", "", document[2]), bool(document[1])))
            self._pass(document.end(), "<<")
        elif text[at] == "\n":
            self.at += 1
            while self.documents and self.at < len(text):
                (last, has_tabs), line = self.documents[0], text[self.at : self._line_end(self.at)]
                self._pass(self.at + len(line) + 1, "<<")
                if (line.lstrip("\t") if has_tabs else line) == last:
                    self.documents.pop(0)
        else:
            self.at += 1

    def _line_end(self, start: int) -> int:
        end = self.text.find("\n", start)
        return len(self.text) if end < 0 else end

    def _pass(self, end: int, place: str) -> None:
        self.found += [self.unsafe[-1] if self.unsafe else place] * self.text.count(_SLOT, self.at, end)
        self.at = end
