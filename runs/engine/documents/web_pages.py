"""A web page's readable text, as Markdown."""

import re

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from runs.engine.documents.exchange import Unreadable
from runs.engine.documents.layout import joined

_NOT_READ = "title, script, style, template, noscript, nav, svg, iframe, [hidden], [role=navigation]"
_WIDEST_SPAN = 1_000
# Emphasis and escapes would hide a secret from masking.
_CONVERTER = MarkdownConverter(
    heading_style="atx",
    bullets="-",
    strip=["b", "strong", "i", "em"],
    escape_asterisks=False,
    escape_underscores=False,
    sub_symbol="<sub>",
    sup_symbol="<sup>",
    table_infer_header=True,
)


def page_text(html: str) -> str:
    page = BeautifulSoup(html, "html5lib")
    title = page.title.get_text(" ", strip=True) if page.title else ""
    for element in page.select(_NOT_READ):
        element.extract()
    for picture in page.select("img"):
        picture.replace_with(f"[Picture: {picture['alt']}]" if picture.get("alt") else "")
    # Markdown has no table inside a table. The outer one is nearly always there only to lay the page out.
    for outer in page.select("table:has(table)"):
        for element in (outer, *outer.select(":scope > *, :scope > * > tr, :scope > * > tr > *")):
            element.name = "div"
    for cell in page.select("td, th"):
        for piece in cell.find_all(string=re.compile(r"\|")):
            piece.replace_with(piece.replace("|", "\\|"))
    for rows in page.select("thead, tbody, tfoot"):
        _fill_row_spans(rows, page)
    if not (text := _CONVERTER.convert_soup(page).strip()):
        raise Unreadable("has no text. It may need JavaScript to show any")
    return joined([title and f"Title: {title}", text]) + "\n"


def _fill_row_spans(rows: Tag, page: BeautifulSoup) -> None:
    """Put empty cells below one that spans several rows. The library would move the next cells into its column."""
    ends: dict[int, int] = {}  # for each column, the first row that a cell from above no longer covers
    for y, row in enumerate(rows.find_all("tr", recursive=False)):
        x = 0
        for cell in row.find_all(["td", "th"], recursive=False):
            while ends.get(x, 0) > y:
                cell.insert_before(page.new_tag("td"))
                x += 1
            width = _span(cell, "colspan")
            ends |= dict.fromkeys(range(x, x + width), y + _span(cell, "rowspan"))
            x += width


def _span(cell: Tag, name: str) -> int:
    given = str(cell.get(name, ""))
    return min(max(int(given), 1), _WIDEST_SPAN) if given.isdecimal() else 1
