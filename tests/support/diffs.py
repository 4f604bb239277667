"""Reading the diffs on a page."""

import html
import re

_ROW = re.compile(r'<div class="(added|removed|same)" data-old="\d*" data-new="\d*">\s*(.*?)\s*</div>')
_SIGNS = {"added": "+", "removed": "-", "same": " "}


def diff_lines(page):
    """Each line as a unified diff has it: a sign, then the text."""
    return [_SIGNS[kind] + html.unescape(re.sub("<.*?>", "", text)) for kind, text in _ROW.findall(page)]
