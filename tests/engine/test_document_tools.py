"""Documents in the file tools: reading and searching them, their errors, and that text never takes their place."""

import asyncio
import sys
import zipfile

import psutil
import pytest

from runs.engine.documents import reading
from runs.engine.documents.exchange import Unreadable
from runs.engine.text import is_document
from runs.engine.toolkit.errors import ToolError
from runs.engine.tools import document_search
from tests.engine.helpers import check, found, put, read, run, scope_of, step, write
from tests.support.documents import PICTURE, docx, page, paragraph, pdf, xlsx, zipped

pytestmark = pytest.mark.slow

INVOICE, SCAN = pdf(page("Invoice", "Due in May")), pdf(PICTURE)
TERMS = docx(paragraph("Due in June"))
SALES = xlsx(Sales=[["Month", "Sum"], ["Due", (1234.5, '"$"#,##0')]], Notes=[["none"]])
PASSWORD = f"/ID [(a) (a)] /Encrypt << /Filter /Standard /V 1 /R 2 /P -1 /O ({'o' * 32}) /U ({'u' * 32}) >>"


@pytest.fixture(autouse=True)
def nothing_remembered_and_no_hurry(monkeypatch):
    monkeypatch.setattr(document_search, "_MOST_SECONDS", 170)
    reading._recent.clear()


@pytest.mark.parametrize("before", [b"", b"\n", b"\xef\xbb\xbf", b"Warning: headers already sent\n"])
def test_pdf_is_known_by_its_content_whatever_comes_before_its_header(root, scope, before):
    put(root, {"download": before + INVOICE})
    assert found(check(scope, read(1, "download"))) == []
    assert run(scope, "read_file", path="download") == "## Page 1\n\nInvoice\nDue in May\n"


def test_text_that_quotes_a_pdf_and_an_ordinary_archive_are_no_documents():
    assert not is_document(b'SAMPLE = """%PDF-1.4\nstartxref\n9\n%%EOF\n"""\n')
    assert not is_document(zipped({"notes/word/a.txt": "x"}))


def test_sheet_lines_and_csv_can_be_asked_for(root, scope):
    put(root, {"s.xlsx": SALES, "t.docx": TERMS})
    assert run(scope, "read_file", path="s.xlsx", sheet="Sales", start_line=6) == "| 2 | Due | $1,235 |\n"
    assert run(scope, "read_file", path="s.xlsx", sheet="Sales", format="csv") == "Month,Sum\nDue,1234.5\n"
    for path in ("t.docx", "docs/guide.md"):
        with pytest.raises(ToolError, match=r"not an \.xlsx workbook"):
            run(scope, "read_file", path=path, format="csv")


def overstated(data):
    """A workbook whose index says that its first part unpacks to 2 GB."""
    size = data.index(zipfile.stringCentralDir) + 24
    return data[:size] + (2 * 10**9).to_bytes(4, "little") + data[size + 4 :]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (SCAN, "has no text, only pictures .* OCR"),
        (pdf(page("Secret"), trailer=PASSWORD), "is locked with a password"),
        (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "is locked with a password"),
        (INVOICE[:-200], "is damaged: its end is missing"),
        (SALES[:-200], "is damaged"),
        (docx(paragraph("Due <in> June"), paragraph("Lost")), "is damaged"),
        (overstated(SALES), "unpacks to 2,000 MB, and at most 100 MB can be read"),
    ],
    ids=["scan", "locked PDF", "locked workbook", "cut PDF", "cut workbook", "damaged Word file", "too large"],
)
def test_document_that_cannot_be_read_gets_an_error_that_names_the_cause(root, scope, data, cause):
    put(root, {"file": data})
    with pytest.raises(ToolError, match=f"^`file` {cause}"):
        run(scope, "read_file", path="file")


def use_parser(monkeypatch, code):
    limits = "from runs.engine.documents.parser import *; limit_this_process"
    monkeypatch.setattr(reading, "_PARSER", (sys.executable, "-c", limits + code))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("(0.1)\nwhile True: pass", "takes more than 60 seconds"),
        ("(); os.abort()", "made its reader crash"),
        pytest.param(
            '(); bytes(2 * 10**9); print(\'{"text": ""}\')',
            "unpacks to more than 1 GB",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a process's memory"),
        ),
    ],
    ids=["hangs", "crashes", "fills the memory"],
)
def test_parser_that_goes_wrong_costs_only_its_own_step(monkeypatch, code, cause):
    use_parser(monkeypatch, code)
    with pytest.raises(Unreadable, match=cause):
        asyncio.run(reading.read_document(INVOICE))


def test_cancelled_read_ends_its_parser(monkeypatch, tmp_path):
    note = tmp_path / "pid"
    use_parser(monkeypatch, f"(); os.symlink(str(os.getpid()), {str(note)!r}); signal.pause()")

    async def cancel_once_started():
        task = asyncio.create_task(reading.read_document(INVOICE))
        while not note.is_symlink() and not task.done():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel_once_started())
    assert not psutil.pid_exists(int(note.readlink().name))


def test_search_reads_documents_and_names_those_that_it_could_not(root, scope):
    put(root, {"a.pdf": INVOICE, "b.docx": TERMS, "c.xlsx": SALES, "d.txt": "Due now"})
    whole = run(scope, "search", query="due")
    assert {each["path"]: (each["line"], each["text"]) for each in whole.pop("items")} == {
        "a.pdf": (4, "Due in May"),
        "b.docx": (1, "Due in June"),
        "c.xlsx": (8, "| 2 | Due | $1,235 |"),
        "d.txt": (1, "Due now"),
    }
    assert whole == {"truncated": False}

    put(root, {"scan.pdf": SCAN, "half.pdf": pdf(page("Cover"), PICTURE)})
    partly = run(scope, "search", query="absent")
    assert (partly["items"], partly["truncated"]) == ([], True)
    assert [(each["path"], "only pictures" in each["reason"]) for each in partly["unread"]] == [
        ("scan.pdf", True),
        ("half.pdf", True),
    ]


def test_search_names_the_documents_that_it_had_no_time_for(root, scope, monkeypatch):
    monkeypatch.setattr(document_search, "_MOST_SECONDS", 0)
    put(root, {"a.pdf": INVOICE})
    [unread] = run(scope, "search", query="due")["unread"]
    assert "for lack of time" in unread["reason"]


@pytest.mark.parametrize("path", ["reports/terms.docx", "reports/terms"])
@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("write_file", {"content": "Due in July"}),
        ("write_file", {"content": "Due in July", "mode": "append"}),
        ("edit_file", {"old": "June", "new": "July"}),
    ],
)
def test_text_is_never_written_over_a_document(root, scope, path, tool, args):
    put(root, {path: TERMS})
    [finding] = check(scope, step(1, tool, path=path, **args)).findings
    assert (finding.field, finding.effect) == ("args.path", "deny")
    with pytest.raises(ToolError, match="office document"):
        run(scope, tool, path=path, **args)
    assert (root / path).read_bytes() == TERMS


def test_documents_text_cannot_take_its_place_by_a_detour(root, scope):
    path = "reports/terms.docx"
    put(root, {path: TERMS, "reports/terms": TERMS, "reports/text.md": "Due in June", "reports/other.docx": TERMS})
    steps = (read(1, path), step(2, "delete_file", [1], path=path), write(3, path, "${steps.1}", [2]))
    assert (3, "args.path", "invalid_argument", "deny") in found(check(scope, *steps))
    for tool in ("move_file", "copy_file"):
        for to in (path, "reports/terms", "reports/new.docx"):
            with pytest.raises(ToolError, match="would not open as one"):
                run(scope, tool, path="reports/text.md", to=to, overwrite=True)
    assert run(scope, "move_file", path="reports/other.docx", to=path, overwrite=True)["bytes"] == len(TERMS)


def test_replacing_in_files_leaves_documents_alone_and_says_so(root, scope):
    put(root, {"reports/a.pdf": b"\n" + INVOICE, "reports/b.txt": "May", "reports/c.docx": TERMS})
    [skipped] = run(scope, "replace_in_files", old="May", new="July")["skipped"]
    assert (skipped["path"], (root / "reports/a.pdf").read_bytes()) == ("reports/a.pdf", b"\n" + INVOICE)


def test_mcp_tool_is_not_given_an_output_as_a_documents_content(root):
    put(root, {"a.docx": TERMS})
    scope = scope_of(root, '[tools]\nallow = ["*"]', [{"name": "save", "inputSchema": {"type": "object"}}])
    for path, is_refused in (("a.docx", True), ("a.md", False)):
        report = check(scope, read(1, "a.docx"), step(2, "save", [1], path=path, content="${steps.1}"))
        assert ((2, "args.path", "unusable_file", "deny") in found(report)) == is_refused
