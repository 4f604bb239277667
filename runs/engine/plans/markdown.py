"""The blocks of a Markdown text, found by a CommonMark parser within a plan's limits."""

from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.tree import SyntaxTreeNode

from runs.engine.deadline import check_time
from runs.engine.plans.schema import MAX_DEPTH, MAX_STEPS
from runs.engine.plans.unreadable import TOO_DEEP, PlanTooLarge

_MAX_TOKENS = 50 * MAX_STEPS  # a list item takes five
_MAX_LEVEL = 2 * MAX_DEPTH  # a list and its item take one level each


@dataclass(frozen=True)
class CodeBlock:
    language: str
    first_line: int  # of its content, counted from 0
    content: str

    @property
    def padded(self) -> str:
        """The content, after enough empty lines to keep the line numbers in messages true."""
        return "\n" * self.first_line + self.content


def _check_limits(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A parser rule that matches nothing. It is tried before each block, and so can stop the parser."""
    check_time()
    if state.level > _MAX_LEVEL:
        raise PlanTooLarge(TOO_DEEP)
    if len(state.tokens) > state.env.get("max_tokens", len(state.tokens)):
        raise PlanTooLarge(f"The text has more than {MAX_STEPS:,} steps, or too many other items and paragraphs.")
    return False


# Inline markup is not parsed, because it would take `__init__.py` and `*.py or *.md` for emphasis.
# Past `maxNesting` the parser skips text without a word, so our own limit must be met first.
_PARSER = MarkdownIt("commonmark", {"html": False, "maxNesting": 2 * _MAX_LEVEL}).disable(["inline", "reference"])
_PARSER.block.ruler.before("code", "limits", _check_limits)


def blocks(text: str) -> list[SyntaxTreeNode]:
    """The blocks at the top level, each with those inside it."""
    return SyntaxTreeNode(_PARSER.parse(text, {"max_tokens": _MAX_TOKENS})).children


def code_blocks(text: str) -> list[CodeBlock]:
    """Every fenced block, also those inside lists and quotations."""
    if "```" not in text and "~~~" not in text:
        return []
    fences = (token for token in _PARSER.parse(text) if token.type == "fence")
    return [CodeBlock(language_of(each.info), each.map[0] + 1, each.content) for each in fences if each.map]


def language_of(info: str) -> str:
    """The language that is named after an opening fence."""
    return info.strip().partition(" ")[0].lower()
