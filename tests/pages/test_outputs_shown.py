"""Each tool's output is shown as the thing that it is, with its JSON or plain text one click away."""

import json
import re
from html import unescape

import pytest
from django.template.loader import render_to_string

from runs.actions.forgetting import Removal, forget
from runs.audit.ledger import SYSTEM
from runs.audit.redaction import MARK
from runs.engine.mcp.answers import output_of as mcp_output
from runs.engine.tools import BUILT_IN
from runs.engine.values import bounded
from runs.web.presenters.outputs import output_of
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.messages import use
from tests.support.pages import said
from tests.support.previews import previewed

TOOLS = {tool.name: tool for tool in BUILT_IN}
SALES = [["region", "total"], ["North", "1200.5"], ["South", "88"]]
RECORDS = [{"region": "North", "total": 1200.5}, {"region": "South", "total": 88}]
AS_CSV = "region,total\nNorth,1200.5\nSouth,88\n"
AS_MARKDOWN = "| region | total |\n|---|--:|\n| North | 1200.5 |\n| South | 88 |\n"
HTMX = {"HX-Request": "true"}


def shown(tool, output, **args):
    return render_to_string("parts/output.html", {"output": output_of(TOOLS.get(tool), args, output, "/whole")})


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", "", re.sub(r"</(?:d[td]|li|t[dh])>", " ", html))).split())


def cells(html):
    rows = re.findall(r"<tr>(.*?)</tr>", html, re.DOTALL)
    return [[words(cell) for cell in re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row, re.DOTALL)] for row in rows]


@pytest.mark.parametrize(
    ("tool", "args", "output"),
    [
        ("read_file", {"path": "a.csv"}, AS_CSV),
        ("read_file", {"path": "A.CSV"}, '"region";"total"\n"North";"1200.5"\n\n"South";"88"'),
        ("read_file", {"path": "a.tsv"}, AS_CSV.replace(",", "\t")),
        ("read_file", {"path": "a.md"}, AS_MARKDOWN),
        ("read_file", {"path": "a.xlsx"}, f"## Sheet 1\n\n{AS_MARKDOWN}"),
        ("read_file", {"path": "a.xlsx", "format": "csv"}, AS_CSV),
        ("synthesize", {}, AS_MARKDOWN),
        ("synthesize", {"schema": {}}, RECORDS),
        ("agent", {}, AS_MARKDOWN),
        ("http_get", {"url": "https://example.com/a"}, {"status": 200, "body": {"next": None, "sales": RECORDS}}),
        ("http_get", {"url": "https://example.com/a.csv?v=1"}, {"status": 200, "body": AS_CSV.replace("\n", "\r\n")}),
        ("db.query", {}, mcp_output([], {"result": RECORDS})),
        ("db.query", {}, mcp_output(["Two rows"], RECORDS)),
        ("db.query", {}, mcp_output([], {"columns": SALES[0], "rows": [["North", 1200.5], ["South", 88]]})),
        ("db.query", {}, mcp_output([json.dumps(RECORDS)], None)),
        ("db.query", {}, mcp_output([AS_CSV], {"result": AS_CSV})),
        ("db.query", {}, mcp_output(["Two rows:", "", AS_MARKDOWN], None)),
    ],
)
def test_a_table_is_a_table(tool, args, output):
    html = shown(tool, output, **args)
    assert (cells(html), 'href="/whole"' in html) == (SALES, True)


def test_a_cell_is_shown_as_it_was_written():
    html = shown("read_file", 'code;sum;note\n007;1.200,50;"a; ""b"" <i>\u202e"\n', path="a.csv")
    assert cells(html) == [["code", "sum", "note"], ["007", "1.200,50", 'a; "b" <i>U+202E']]
    assert "<th" not in shown("read_file", "North,1\nSouth,2\n", path="a.csv")


@pytest.mark.parametrize(
    ("tool", "args", "text"),
    [
        ("read_file", {"path": "a.py"}, f"# A comment\n\n__init__ = '''\n{AS_MARKDOWN}'''"),
        ("read_file", {"path": "a.json"}, '[{"a": 1.10}, {"a": 2}]'),
        ("read_file", {"path": "a.csv"}, "name,sum\nLee, Jo,1\n"),
        ("read_file", {"path": "a.csv"}, "a,b;c\nd,e;f\n"),
        ("read_file", {"path": "a.csv"}, 'a,b\n"open,1\n'),
        ("read_file", {"path": "a.csv", "start_line": 2}, "North,much\nSouth,little\n"),
        ("git.log", {}, "# Fix __init__ of *args*\n\nSee [1]"),
        ("chat.read", {}, "Hello, Bea\nYes, it works\nThanks, bye"),
        ("db.query", {}, '{"a": 1, "a": 2}'),
    ],
)
def test_a_text_that_could_be_misread_stays_as_it_is(tool, args, text):
    assert unescape(re.search(r'<div class="value">(.*?)</div>', shown(tool, text, **args), re.DOTALL)[1]) == text


@pytest.mark.parametrize(
    ("tool", "output", "expected"),
    [
        ("list_files", {"items": [{"path": "a", "size": 1234}], "truncated": False}, "path bytes a 1,234 1 file."),
        ("list_files", {"items": [], "truncated": True}, "0 files. The list is not complete."),
        ("search", {"items": [], "truncated": False}, "Nothing was found."),
        (
            "search",
            {"items": [], "truncated": False, "unread": [{"path": "a.pdf", "reason": "is locked"}]},
            "Nothing was found. a.pdf is locked.",
        ),
        ("write_file", {"path": "a", "bytes": 1}, "Saved a (1 byte)."),
        ("edit_file", {"path": "a", "bytes": 2}, "Saved a (2 bytes)."),
        ("move_file", {"path": "a", "to": "b", "bytes": 2}, "Moved a to b (2 bytes)."),
        ("copy_file", {"path": "a", "to": "b", "bytes": 2}, "Copied a to b (2 bytes)."),
        ("delete_file", {"path": "a"}, "Deleted a."),
        (
            "replace_in_files",
            {"files": [{"path": "a", "count": 2}], "count": 2, "skipped": []},
            "path places a 2 Replaced 2 places in 1 file.",
        ),
        ("run_command", {"exit_code": 3, "output": "\x1b[31mFAILED\x1b[0m\n"}, "FAILED Exit code 3."),
        ("http_request", {"status": 204, "body": ""}, "Answered 204 No Content."),
        ("tracker.issue", mcp_output(["Found it."], {"id": 7, "labels": ["a", "b"]}), "text Found it. id 7 labels a b"),
    ],
)
def test_each_tool_says_what_it_did(tool, output, expected):
    assert words(shown(tool, output)) == f"{expected} As JSON"


@pytest.mark.parametrize("tool", TOOLS)
def test_an_output_that_was_removed_says_so(tool):
    assert MARK in shown(tool, MARK)


def test_markdown_runs_nothing_loads_nothing_and_hides_nothing():
    text = "<script>1</script> ![a](http://127.0.0.1:9/a) [b](javascript:1) &#x202e;c ⚠️\n\n[d]: http://e.example 'f'"
    html = shown("synthesize", text)
    assert re.findall(r"<(?:script|img)|(?:href|src)=\"[^\"]*", html) == ['href="http://127.0.0.1:9/a', 'href="/whole']
    assert "U+202Ec ⚠️ [d]: http://e.example 'f'" in words(html)


def test_a_documents_signs_and_numbers_are_not_taken_for_markup():
    html = shown("read_file", "3. a_b_c\n7. [1](2)\n\n| sum | note |\n|---|---|\n| 2*3*4 | a\\|b<br>c |", path="a.docx")
    assert (words(html).startswith("3. a_b_c 7. [1](2)"), cells(html)[1]) == (True, ["2*3*4", "a|bc"])


def test_a_sheets_figures_stand_to_the_right():
    sheet = "| Sales | |\n| --- | --- |\n| region | total |\n| North | 1,200.50 |\n| 7 | |\n| South | 88 |"
    html = shown("read_file", sheet, path="a.xlsx")
    assert re.findall(r'class="figure">([^<]+)', html) == ["total", "1,200.50", "88"]


def test_a_long_output_says_what_is_not_shown():
    html = shown("db.query", {"sales": RECORDS * 5_000, "next": "page 2"})
    left = int(re.search(r"and ([\d,]+) more rows", html)[1].replace(",", ""))
    assert (len(cells(html)) - 1 + left, len(html) < 100_000) == (10_000, True)
    assert words(html).endswith("next page 2 Only a part is shown. See the whole output")
    cut = shown("read_file", bounded("region,total\n" + "North,1200.5\n" * 90_000)[0], path="a.csv")
    assert (cells(cut)[:2], "Only its first 1 MB was kept." in cut) == (SALES[:2], True)


@pytest.fixture
def sales(home):
    home.policy.write_text(ALL_TOOLS)
    (home.workspace / "sales.csv").write_text(AS_CSV)
    return step(1, "read_file", path="sales.csv")


def whole(member, answer):
    """What the page's first link to an output leads to."""
    return member.pages.get(re.search(r'href="([^"]*/output)"', answer.text)[1]).text


@pytest.mark.slow
def test_the_card_the_result_and_audit_show_the_same_table(operator, sales):
    run = operator.execute(plan(sales))["id"]
    ended = operator.events(run, "step.succeeded")[0]["seq"]
    for address, times in {f"/runs/{run}": 2, f"/runs/{run}/result": 1, f"/audit/events/run-{run}/{ended}": 1}.items():
        answer = operator.pages.get(address)
        assert (cells(answer.text)[: 3 * times], whole(operator, answer)) == (SALES * times, AS_CSV), address


@pytest.mark.slow
def test_what_a_model_writes_for_a_source_file_is_not_taken_for_markdown(operator, claude, sales):
    claude.will("def __init__(): ...")
    write = step(3, "write_file", 2, path="reports/a.py", content="${steps.2}")
    run = operator.execute(plan(sales, step(2, "synthesize", 1), write))["id"]
    assert "def __init__()" in said(operator.pages.get(f"/runs/{run}/result"))


@pytest.mark.slow
@pytest.mark.parametrize("caller", ["agent", "planner"])
def test_a_call_inside_a_step_or_of_the_planner_is_a_line_that_opens_its_output(caller, operator, claude, sales):
    calls = use(("read_file", {"path": "sales.csv", "end_line": 3}), ("read_file", {"path": ".env.local"}))
    claude.will(calls, "Done." if caller == "agent" else plan(sales))
    run = operator.execute(plan(step(1, "agent", goal="Sum up")))["id"] if caller == "agent" else previewed(operator)
    answer = operator.pages.get(f"/runs/{run}")
    for part in ("looked at: 1 file, 1 refused", "Read sales.csv (end line 3)", "Read.env.local Refused The policy"):
        assert part in said(answer)
    [address] = re.findall(r'hx-get="([^"]*/output)"', answer.text)
    opened = operator.pages.get(address, headers=HTMX)
    assert (cells(opened.text), whole(operator, opened)) == (SALES, AS_CSV)
    audited = operator.pages.get(f"/audit/events/run-{run}/{address.split('/')[-2]}")
    assert (cells(audited.text), "read_file path sales.csv end_line 3" in said(audited)) == (SALES, True)


@pytest.mark.slow
def test_a_replan_shows_the_failed_steps_output_until_that_is_removed(requester, operator, sales):
    run = requester.submit(plan(sales | {"expect": {"contains": "West"}}))
    assert operator.approve(run)["replans"] == 1
    for member, address in (
        (requester, f"/runs/{run}"),
        (requester, f"/runs/{run}/changes"),
        (operator, "/audit/replans"),
    ):
        answer = member.pages.get(address)
        assert (cells(answer.text), whole(member, answer)) == (SALES, AS_CSV), address
        assert said(answer).count("The output does not contain West") == 1
    operator.act(run, "cancel")
    removal = Removal.by_age(0)
    forget(SYSTEM, *removal.chains, removal)
    assert "North" not in said(operator.pages.get("/audit/replans"))


@pytest.mark.slow
def test_a_requester_gets_no_output_of_the_look_or_of_a_failed_preview(requester, operator, claude, sales):
    run = requester.call("POST", "/runs", {"task": "A task", "preview": True})["id"]
    claude.will(use(("read_file", {"path": "sales.csv"})), plan(sales | {"expect": {"contains": "West"}}), plan(sales))
    operator.act(run, "preview")
    gave = [operator.events(run, kind)[0]["seq"] for kind in ("tool.succeeded", "step.failed")]
    for address in (f"/runs/{run}/changes", *(f"/runs/{run}/record/{seq}/output" for seq in gave)):
        learns = ["North" in member.pages.get(address, headers=HTMX).text for member in (operator, requester)]
        assert learns == [True, False], address
