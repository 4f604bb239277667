import json
import unicodedata

import pytest
from django.db import connection

from runs.audit.search import index
from runs.models.mentions import EventMentions, RunMentions
from tests.support.audit import READ, found, listed
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.messages import use
from tests.support.servers import PROBE, connect, disconnect

BOTH = ["plan.approved", "step.confirmed"]


def decisions(auditor, file):
    index.catch_up()
    return found(auditor, file=file, kind="decisions")


@pytest.fixture
def written(operator, home):
    """A run that wrote to a path which came from its first step. The index followed it event by event."""
    (home.workspace / "where.txt").write_text("reports/café/q3.md")
    write = step(2, "write_file", path="${steps.1}", content="Hello")
    run = operator.start(plan(step(1, "read_file", path="where.txt"), write))
    index.catch_up()
    operator.act(run, "pause")
    operator.act(run, "resume")
    index.catch_up()
    assert operator.decide(run, 2, "confirm")["status"] == "succeeded"
    return run


def test_a_path_from_an_earlier_step_finds_its_decisions_however_it_is_spelled(written, operator, auditor, home):
    operator.execute(READ)
    spellings = [
        *("reports/café/q3.md", "/reports/café/q3.md", "./reports/café/q3.md", "reports\\café\\q3.md"),
        *(".\\reports\\CAFÉ", "/reports/", "q3.md", unicodedata.normalize("NFD", "reports/café/q3.md")),
        *(f"{home.workspace}/reports/café/q3.md", (home.workspace / "reports/café/q3.md").as_uri()),
    ]
    assert [each for each in spellings if decisions(auditor, each) != BOTH] == []
    assert decisions(auditor, "/elsewhere/reports/café/q3.md") == []


def test_a_file_does_not_find_the_approval_of_a_version_that_never_touched_it(operator, auditor, home):
    (home.workspace / "where.txt").write_text("src/llm.py")
    first = step(1, "read_file", path="where.txt")
    run = operator.execute(plan(first, step(2, "list_files", 1) | {"expect": {"contains": "never"}}))["id"]
    operator.edit(run, plan(first, step(4, "read_file", path="${steps.1}")))
    assert operator.approve(run)["status"] == "succeeded"
    assert decisions(auditor, "src/llm.py") == ["plan.approved"]


def test_an_outside_tools_argument_finds_its_approval_whatever_its_name(operator, auditor, home):
    tool = {"name": "move", "inputSchema": {"type": "object", "additionalProperties": True}}
    (home.data / "tools.json").write_text(json.dumps([tool]))
    home.policy.write_text('[tools]\nallow = ["*"]\nexternal = "tools.json"\n')
    args = {"source": "Makefile", "to": [{"name": f"{home.workspace}/old notes/a b.md"}], "why": "Tidy it up"}
    body = {"task": "Move", "plan": plan(step(1, "move", **args)), "execute": False}
    operator.approve(operator.call("POST", "/runs", body)["id"])
    for file in ("Makefile", "old notes/a b.md", "old notes"):
        assert decisions(auditor, file) == ["plan.approved"], file
    assert decisions(auditor, "Tidy it up") == []


@pytest.mark.slow
def test_an_mcp_tools_argument_from_an_earlier_step_finds_its_decisions(operator, auditor, home):
    home.policy.write_text(ALL_TOOLS)
    (home.workspace / "where.txt").write_text("docs/runbook.md")
    try:
        connect(probe=PROBE)
        run = operator.execute(plan(step(1, "read_file", path="where.txt"), step(2, "probe.echo", text="${steps.1}")))
        assert operator.decide(run["id"], 2, "confirm")["status"] == "succeeded"
    finally:
        disconnect()
    assert decisions(auditor, "docs/runbook.md") == BOTH


def test_a_file_that_a_model_chose_finds_the_approval_unless_it_was_refused(operator, auditor, claude):
    claude.will(use(("read_file", {"path": "src/llm.py"}), ("read_file", {"path": ".env.local"})), "Done.")
    operator.execute(plan(step(1, "agent", goal="Look around")))
    assert (decisions(auditor, "src/llm.py"), decisions(auditor, ".env.local")) == (["plan.approved"], [])


def test_text_that_is_written_is_not_taken_for_a_path(operator, auditor):
    operator.execute(plan(step(1, "write_file", path="reports/a.md", content="docs/runbook.md")))
    assert decisions(auditor, "docs/runbook.md") == []


def test_an_index_that_another_version_filled_is_made_again_by_itself(written, auditor):
    index.catch_up()
    for model in (EventMentions, RunMentions):
        model.objects.update(terms="aaaaaaaa bbbbbbbb")
    assert "has not caught up" in auditor.pages.get("/audit?file=q3.md").text
    assert (decisions(auditor, "q3.md"), listed(auditor, file="q3.md")) == (BOTH, [written])
    with connection.execute_wrapper(lambda run, sql, *rest: run(sql, *rest) if sql.startswith("SELECT") else 1 / 0):
        index.catch_up()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "finding", "not_finding"),
    [
        ("Sửa đường dẫn", ["duong dan", "ĐƯỜNG", unicodedata.normalize("NFD", "dẫn")], ["uong"]),
        ("Tromsø, Łódź, Straße, Ærø, Þór, ılık", ["tromso lodz strasse aero thor ilik", "STRAẞE"], []),
        ("duong dan lodz", ["đường dẫn", "Łódź"], []),
        ("\uff31\uff13 \uff52\uff45\uff50\uff4f\uff52\uff54 ﾃﾞｰﾀ", ["q3 report", "データ"], ["テータ"]),
        ("京都の東にある請求書2026年", ["京都", "請求", "書", "2026"], ["東京"]),
        ("서울에서 ภาษาไทยง่าย", ["서울", "ไทย", "ง่าย"], ["울서"]),
        ("Rech\u00adnung مُحَمَّد שָׁלוֹם", ["rechnung", "محمد", "שלום"], ["rech"]),
    ],
)
def test_words_are_found_as_people_type_them(operator, text, finding, not_finding):
    run = operator.submit(READ, task=text)
    index.catch_up()
    assert [words for words in finding + not_finding if listed(operator, q=words) == [run]] == finding
