"""Reading a shell command, if it is a simple one: a program and its arguments, all spelt out."""

import re
import shlex
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from tree_sitter import Language, Node

# The fixed pieces of a word, with a wildcard between each two. A word that has no wildcard is one piece.
Word: TypeAlias = tuple[str, ...]

LONGEST = 10_000
_WILDCARD = "\0"  # no command that gets as far as the parser holds this
_KEYWORDS = frozenset(
    ("case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "in", "select", "then")
) | {"time", "until", "while"}
_CONSTRUCTS = {
    "list": "joins several commands",
    ";": "joins several commands",
    "pipeline": "has a pipe",
    "&": "starts a background job",
    "redirected_statement": "has a redirection",
    "file_redirect": "has a redirection",
    "herestring_redirect": "has a redirection",
    "command_substitution": "has a substitution",
    "process_substitution": "has a substitution",
    "variable_assignment": "sets a variable",
    "declaration_command": "sets a variable",
    "comment": "has a comment",
    "simple_expansion": "has an expansion",
    "expansion": "has an expansion",
    "arithmetic_expansion": "has an expansion",
}
_UNREADABLE = "cannot be read as one command"
# What a shell may replace outside quotes. Bash expands `~` after `=` and `:` too, and zsh expands `=` at the start.
_SPECIAL = re.compile(r"[^\w@%+=:,./^~*\x80-\U0010ffff-]|^[~=]|(?<=[=:])~")


class NotSimple(ValueError):
    """Its text is the rest of a sentence about the command, such as "has a pipe"."""


def simple_command(text: str) -> list[str]:
    """The program and the arguments that a shell would run it with. Raises NotSimple."""
    words = with_wildcards(text)
    if any(len(word) > 1 for word in words):
        raise NotSimple("has `*` outside quotes, which the shell would replace")
    return [word[0] for word in words]


def with_wildcards(text: str) -> list[Word]:
    """The words of a simple command in which `*` may stand outside quotes. Raises NotSimple."""
    if len(text) > LONGEST:
        raise NotSimple(f"is longer than {LONGEST:,} characters")
    if not text.isprintable():
        raise NotSimple("has several lines" if "\n" in text else "has a tab or an invisible character")
    words = ["".join(_pieces(node)) for node in _only_command(text).children]
    # The grammar is not bash's own, and passes over some characters. So a second reader must find the same words.
    if [word.replace(_WILDCARD, "*") for word in words] != _split(text):
        raise NotSimple("has a backslash" if "\\" in text else _UNREADABLE)
    if "=" in words[0]:
        raise NotSimple(_CONSTRUCTS["variable_assignment"])
    if not words[0] or words[0] in _KEYWORDS or words[0].startswith("%"):
        raise NotSimple("does not begin with a program")
    return [tuple(word.split(_WILDCARD)) for word in words]


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _only_command(text: str) -> "Node":
    from tree_sitter import Parser

    program = Parser(_bash()).parse(text.encode()).root_node
    if program.has_error or not program.children:
        raise NotSimple(_UNREADABLE if text.strip() else "is empty")
    if other := next((node for node in program.children if node.type != "command"), None):
        raise _refusal(other)
    return program.children[0]


def _refusal(node: "Node") -> NotSimple:
    return NotSimple(_CONSTRUCTS.get(node.type, "uses more of the shell than a program and its arguments"))


def _pieces(node: "Node") -> Iterator[str]:
    text = (node.text or b"").decode()
    match node.type:
        case "command_name" | "concatenation":
            for child in node.children:
                yield from _pieces(child)
        case "raw_string":
            yield text[1:-1]
        case "string":
            if inside := next((each for each in node.named_children if each.type != "string_content"), None):
                raise _refusal(inside)
            if re.search(r"[\\$`]", text):
                raise NotSimple("has a backslash" if "\\" in text else _CONSTRUCTS["expansion"])
            yield text[1:-1]
        case "word" | "number":
            if "\\" in text:
                raise NotSimple("has a backslash")
            if special := _SPECIAL.search(text):
                raise NotSimple(f"has `{special[0]}` outside quotes, which the shell could replace")
            yield text.replace("*", _WILDCARD)
        case _:
            raise _refusal(node)


def _split(text: str) -> list[str] | None:
    try:
        return shlex.split(text)
    except ValueError:
        return None
