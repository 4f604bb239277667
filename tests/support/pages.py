"""Reading a page that Django's test client has fetched."""

import re
from html import unescape


def said(answer):
    """The page's words, without the spaces that tags leave before punctuation."""
    assert answer.status_code == 200
    return re.sub(r" ([.,])", r"\1", " ".join(unescape(re.sub(r"<[^>]+>", " ", answer.text)).split()))
