"""Markdown from models and files as HTML that runs nothing, loads nothing and hides nothing."""

import re
from collections.abc import Iterator
from itertools import pairwise

import nh3
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.token import Token

from runs.engine.plans.documents import MARKDOWN
from runs.templatetags.unseen import marked_in_prose
from runs.web.presenters.tables import is_figure

_CELL = re.compile(r"<t[dh]\b.*")
_CLEANER = nh3.Cleaner(
    attributes={"*": set(), "a": {"href"}, "ol": {"start"}},
    allowed_classes={"th": {"figure"}, "td": {"figure"}},
    url_schemes={"http", "https", "mailto"},
    url_relative="deny",
)


class _DocumentParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.startswith(("http://", "https://", "mailto:"))


# No emphasis and no lists, which would turn `2*3*4` into 234, and number a list afresh.
_DOCUMENT = _DocumentParser("zero", {"breaks": True}).enable(["heading", "table", "fence", "newline", "link"])


def markdown(text: str) -> SafeString:
    return cleaned(MARKDOWN.render(text))


def document(text: str) -> SafeString:
    """A document's text, in which `<br>` is a line end inside a table's cell."""
    tokens = _DOCUMENT.parse(text)
    for column in _columns(tokens):
        # One text may stand above the figures, since a sheet with a title has its real head further down.
        below_head = [cell for _, cell in column[1:] if cell]
        if any(map(is_figure, below_head)) and all(map(is_figure, below_head[1:])):
            for opening, _ in column:
                opening.attrs = {"class": "figure"}
    html = _DOCUMENT.renderer.render(tokens, _DOCUMENT.options, {})
    return cleaned(_CELL.sub(lambda cell: cell[0].replace("&lt;br&gt;", "<br>"), html))


def _columns(tokens: list[Token]) -> Iterator[tuple[tuple[Token, str], ...]]:
    """Each column of each table, as its cells' opening tags and texts."""
    rows: list[list[tuple[Token, str]]] = []
    for token, following in pairwise([*tokens, *tokens[:1]]):
        if token.type == "tr_open":
            rows.append([])
        elif token.type in ("th_open", "td_open"):
            rows[-1].append((token, following.content))
        elif token.type == "table_close":
            yield from zip(*rows, strict=False)
            rows = []


def cleaned(html: str) -> SafeString:
    # Pages allow no inline style. Text cannot hold this, since its quotes are escaped.
    html = html.replace(' style="text-align:right"', ' class="figure"')
    # The attributes that are left hold only ASCII, so every mark lands in text.
    return marked_in_prose(_CLEANER.clean(html))
