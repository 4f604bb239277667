"""Documents and web pages in whole runs: what is fetched, what is marked as cut, and what a command gets."""

from contextlib import closing

import pytest

from tests.support.documents import PICTURE, docx, page, paragraph, pdf, xlsx
from tests.support.helpers import plan, step
from tests.support.previews import previewed, state_of
from tests.support.sandbox import require_sandbox
from tests.support.site import Page, Site

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sound_record")]
HALF_SCANNED = pdf(page("Cover"), PICTURE)
LONG = xlsx(S=[["x" * 30_000, n] for n in range(40)])  # 1.2 MB as text


@pytest.fixture
def fetch(operator, policy):
    def fetch(body, media_type, **args):
        site.pages["/"] = Page(body, headers={"Content-Type": media_type})
        return operator.execute(plan(step(1, "http_get", url=site.url, **args)))

    with closing(Site()) as site:
        policy("max_replans = 0", f'[network]\nhosts = ["{site.host}"]')
        yield fetch


@pytest.mark.parametrize(
    ("body", "media_type", "text"),
    [
        ("<h1>Café</h1><script>go()</script>".encode("cp1252"), "text/html; charset=windows-1252", "# Café\n"),
        (pdf(page("Prices")), "application/octet-stream", "## Page 1\n\nPrices\n"),
        ('{"a": 1}', "application/json", {"a": 1}),
    ],
    ids=["page", "PDF", "JSON"],
)
def test_http_get_gives_readable_text(fetch, body, media_type, text):
    assert fetch(body, media_type, format="text")["steps"][0]["output"]["body"] == text


def test_http_get_never_gives_a_part_of_a_page_or_a_document_as_the_whole(fetch):
    assert "set `format` to `text`" in fetch(HALF_SCANNED, "application/pdf")["error"]
    assert "larger than 4 MB" in fetch("<p>Top</p>" + " " * 4_100_000, "text/html", format="text")["error"]
    assert fetch(HALF_SCANNED, "application/pdf", format="text")["outcome"] == "partly_done"


@pytest.mark.parametrize(
    ("data", "lines", "outcome"),
    [(HALF_SCANNED, {}, "partly_done"), (HALF_SCANNED, {"end_line": 7}, "done"), (LONG, {}, "partly_done")],
    ids=["a scanned page", "lines before the scanned page", "over 1 MB"],
)
def test_run_that_read_only_a_part_of_a_document_is_partly_done(operator, home, data, lines, outcome):
    (home.workspace / "file").write_bytes(data)
    assert operator.execute(plan(step(1, "read_file", path="file", **lines)))["outcome"] == outcome


def test_text_is_not_written_back_through_references(operator, home, no_replans):
    (home.workspace / "reports").mkdir(exist_ok=True)
    (file := home.workspace / "reports/terms.docx").write_bytes(data := docx(paragraph("Net 30")))
    back = step(3, "write_file", path="${steps.1.items[0].path}", content="${steps.2}")
    run = operator.execute(plan(step(1, "list_files", glob="*.docx"), step(2, "read_file", path=str(file)), back))
    assert (run["status"], "would not open as one" in run["error"], file.read_bytes()) == ("failed", True, data)


def test_command_gets_all_rows_of_a_sheet_that_is_too_long_to_be_an_output(operator, home):
    require_sandbox()
    (home.workspace / "long.xlsx").write_bytes(LONG)
    total = step(1, "run_command", command="awk -F, '{n += $2} END {print n}'", stdin_document="long.xlsx")
    assert operator.execute(plan(total))["steps"][0]["output"]["output"] == "780\n"


@pytest.mark.parametrize(
    ("data", "command", "error"),
    [
        (docx(paragraph("Net 30")), "cat > reports/file", "The command wrote over a document."),
        (HALF_SCANNED, "cat", "has pages that are only pictures"),
        (b"a,b\n", "cat", "is not a document"),
    ],
    ids=["writes it back", "lacks a page", "plain text"],
)
def test_command_on_a_document_fails_rather_than_lose_something(operator, home, data, command, error):
    require_sandbox()
    (home.workspace / "reports").mkdir(exist_ok=True)
    (home.workspace / "reports/file").write_bytes(data)
    run = previewed(operator, plan(step(1, "run_command", command=command, stdin_document="reports/file")))
    assert state_of(operator, run).preview.status == "failed"
    assert error in operator.run(run)["preview"]["steps"][0]["error"]
