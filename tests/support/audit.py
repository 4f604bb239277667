"""Reading the Runs table and the Audit section."""

import csv
import io
import re
from html import unescape

from tests.support.helpers import plan, step

READ = plan(step(1, "read_file", path="src/config.py"))
WRITE = plan(*READ["steps"], step(2, "write_file", path="reports/q3/summary.md", content="${steps.1}"))
FAILING = plan(step(1, "read_file", path="README.md") | {"expect": {"contains": "what never comes"}})
UNLISTED = plan(step(1, "write_file", path="notes.md", content="Hello"))


def listed(member, **filters):
    """The ids on /runs."""
    return [int(run) for run in re.findall(r'id="row-(\d+)"', member.pages.get("/runs", filters).text)]


def text_of(response):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", response.text.partition("<main")[2])).split())


def rows_in(data):
    return list(csv.DictReader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def sheet(member, path, **filters):
    return rows_in(b"".join(member.pages.get(path, filters).streaming_content))


def found(member, **filters):
    """The kinds of the events that a search finds, oldest first."""
    return [row["kind"] for row in sheet(member, "/audit/events.csv", **filters)][::-1]
