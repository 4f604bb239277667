"""Markdown from models and files as HTML that runs nothing, loads nothing and hides nothing."""

import re

import nh3
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt

from runs.engine.plans.documents import MARKDOWN
from runs.templatetags.unseen import marked_in_prose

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
    return cleaned(_CELL.sub(lambda cell: cell[0].replace("&lt;br&gt;", "<br>"), _DOCUMENT.render(text)))


def cleaned(html: str) -> SafeString:
    # Pages allow no inline style. Text cannot hold this, since its quotes are escaped.
    html = html.replace(' style="text-align:right"', ' class="figure"')
    # The attributes that are left hold only ASCII, so every mark lands in text.
    return marked_in_prose(_CLEANER.clean(html))
