"""What the template formatter cannot check by itself."""

import re

from tests.support.helpers import ROOT

TEMPLATES = sorted((ROOT / "templates").rglob("*.html"))
LONGEST_LINE = 200
# The stylesheet gives these classes `white-space: pre-wrap`. A `<pre>` is left alone by the formatter.
KEEPS_WHITE_SPACE = re.compile(
    r'<(?!pre)(\w+)[^<>]*class="(?:[^"]* )?(?:value|keep|text)(?: [^"]*)?"[^<>]*>(.*?)</\1>', re.DOTALL
)


def test_no_line_of_a_template_is_too_long_to_read():
    too_long = [
        f"{path.name}:{number}"
        for path in TEMPLATES
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if len(line) > LONGEST_LINE
    ]
    assert too_long == []


def test_layout_adds_no_line_break_where_the_page_would_show_it():
    elements = [(path.name, found) for path in TEMPLATES for found in KEEPS_WHITE_SPACE.finditer(path.read_text())]
    assert elements
    assert [(name, found[0]) for name, found in elements if "\n" in found[2]] == []
