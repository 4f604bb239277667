"""An agent's plan in Markdown, as the blocks that people comment on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token

from runs.engine.text import unix_lines

# No images: the address of one could carry what a step has read to someone else's server.
# No definitions of links: they are not drawn, so any text could hide in one.
MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable(["image", "reference"])
_LISTS = ("bullet_list_open", "ordered_list_open")


@dataclass(frozen=True)
class Block:
    """A heading, a paragraph, a table, a piece of code, or one item of a list."""

    number: int  # counted from 1
    source: str
    words: str  # as a reader sees them, without Markdown's signs
    html: str

    def holds(self, passage: str) -> bool:
        return any(_unspaced(passage) in _unspaced(each) for each in (self.words, self.source))


@lru_cache(maxsize=16)
def blocks_of(text: str) -> tuple[Block, ...]:
    lines, blocks = unix_lines(text).split("\n"), []
    for number, (tokens, (start, end)) in enumerate(_pieces(MARKDOWN.parse(text)), 1):
        html = MARKDOWN.renderer.render(tokens, MARKDOWN.options, {})
        blocks.append(Block(number, "\n".join(lines[start:end]).strip(), _words(tokens), html))
    return tuple(blocks)


def block_with(text: str, passage: str) -> Block | None:
    """The block in which the passage begins. It may be quoted as it is written or as it is shown."""
    blocks, lines = blocks_of(text), passage.strip().splitlines()
    if whole := next((block for block in blocks if block.holds(passage)), None):
        return whole
    is_there = any(_unspaced(passage) in _unspaced(each) for each in (text, "".join(b.words for b in blocks)))
    return next((block for block in blocks if block.holds(lines[0])), None) if is_there and lines else None


def _pieces(tokens: Sequence[Token]) -> Iterator[tuple[list[Token], list[int]]]:
    """Each block's tokens, and its lines. An item is a list of its own, which keeps its number."""
    for whole in _outermost(tokens):
        if whole[0].type not in _LISTS:
            yield whole, whole[0].map or [0, 0]
            continue
        for offset, item in enumerate(_outermost(whole[1:-1])):
            start = {"start": int(whole[0].attrs.get("start", 1)) + offset} if whole[0].tag == "ol" else {}
            yield [whole[0].copy(attrs=start), *item, whole[-1]], item[0].map or [0, 0]


def _outermost(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    depth, start = 0, 0
    for index, token in enumerate(tokens):
        depth += token.nesting
        if depth == 0:
            yield list(tokens[start : index + 1])
            start = index + 1


def _words(tokens: Sequence[Token]) -> str:
    def of(token: Token) -> str:
        inner = (each.content or "\n" * each.type.endswith("break") for each in token.children or ())
        return "".join(inner) if token.children else token.content

    return "\n".join(filter(None, map(of, tokens))).strip()


def _unspaced(text: str) -> str:
    return "".join(text.split())
