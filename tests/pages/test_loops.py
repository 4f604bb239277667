"""A loop on the pages: its card, its confirmation, its items, its form and its record."""

import re

import pytest

from runs.audit.search.index import index_new_events
from runs.models import Event
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import work
from tests.support.messages import as_model_writes, say

NAMES = ["a.txt", "b&c.txt", "d.txt"]
LISTING = step(1, "list_files", path="reports/in")
WRITING = step(2, "write_file", path="reports/out/${item.name}", content="<b>${item.size}</b>")
LOOP = WRITING | {"for_each": "${steps.1.items}"}


@pytest.fixture(autouse=True)
def folder(home):
    home.policy.write_text(ALL_TOOLS)
    (home.workspace / "reports/in").mkdir(parents=True)
    for name in NAMES:
        (home.workspace / "reports/in" / name).write_text(name)


def listed(page):
    return re.findall(r">reports/out/([^<]+)<", page.text.partition('class="loop-items"')[2].partition("</table>")[0])


def test_the_confirmation_and_its_record_list_every_item_as_text(operator):
    run = operator.execute(plan(LISTING, LOOP))["id"]
    asked = Event.objects.get(kind="step.waiting")
    for address in (f"/runs/{run}", f"/runs/{run}/confirm", f"/audit/events/{asked.chain_id}/{asked.seq}"):
        page = operator.pages.get(address)
        assert listed(page) == ["a.txt", "b&amp;c.txt", "d.txt"]
        assert "<b>5</b>" not in page.text
    assert "Confirm 3 items" in operator.pages.get(f"/runs/{run}").text


def test_an_item_has_a_page_with_its_diff_and_its_output(operator):
    run = operator.decide(operator.execute(plan(LISTING, LOOP))["id"], 2, "confirm")["id"]
    address = f"/runs/{run}/steps/2/items"
    assert "3 of 3 done" in operator.pages.get(f"/runs/{run}").text
    assert "item 3 of 3" in operator.pages.get(f"{address}/3").text
    assert "&lt;b&gt;5&lt;/b&gt;" in operator.pages.get(f"{address}/3?diff").text
    assert "reports/out/d.txt" in operator.pages.get(f"{address}/3?output").text
    assert [operator.pages.get(f"{address}/{item}").status_code for item in (0, 4)] == [404, 404]


def test_a_requester_is_shown_no_text_of_a_file_that_an_item_would_replace(operator, requester):
    run = requester.submit(
        plan(step(1, "write_file", path="reports/in/${item}", content="x") | {"for_each": ["d.txt"]})
    )
    pages = [each.pages.get(f"/runs/{run}/steps/1/items/1").text for each in (operator, requester)]
    assert ["file-diff" in page for page in pages] == [True, False]


def test_the_step_form_makes_a_loop_and_ends_one(operator):
    run = operator.submit(plan(LISTING, WRITING))
    for version, (typed, saved) in enumerate([('["a", "b"]', ["a", "b"]), (LOOP["for_each"],) * 2, ("", None)], 1):
        operator.pages.post(f"/runs/{run}/steps/2", {"version": version, "for_each": typed})
        assert operator.run(run)["steps"][1]["for_each"] == saved


def test_a_replan_lists_the_items_of_the_loop_that_failed(operator):
    reading = step(1, "read_file", path="reports/in/${item}") | {"for_each": ["a.txt", "d.txt"]}
    run = operator.execute(plan(reading | {"expect": {"contains": "a.txt"}}))["id"]
    note = operator.pages.get(f"/runs/{run}").text.partition('id="dropped-1-items"')[2].partition("</details>")[0]
    assert "1 of 2 done · 1 failed" in note
    assert re.findall(r'data-status="(\w+)"', note) == ["succeeded", "failed"]


def test_moves_that_change_nothing_else_are_folded(operator):
    moving = step(1, "move_file", path="reports/in/${item}", to="reports/out/${item}") | {"for_each": NAMES}
    run = operator.execute(plan(moving))["id"]
    page = operator.pages.get(f"/runs/{run}/files").text
    assert (page.count("Renamed"), page.count("The content is the same")) == (3, 0)


def test_an_unknown_item_is_settled_on_the_card(operator, settings, tmp_path):
    settings.AGENTUI_EXTRA_TOOLS = [*settings.AGENTUI_EXTRA_TOOLS, "tests.support.tools.Odd"]
    breaking = step(1, "odd", tally=str(tmp_path / "tally"), note="${item}", does="${item}")
    run = operator.execute(plan(breaking | {"for_each": ["fine", "error"]}))["id"]
    page = operator.pages.get(f"/runs/{run}").text
    assert (re.findall(r'name="item" value="(\d)"', page), page.count("It was done")) == (["2"], 1)
    operator.pages.post(f"/runs/{run}/steps/1/decision", {"version": 1, "item": 2, "attempt": 1, "decision": "skip"})
    work()
    assert [gap["text"] for gap in operator.run(run)["missing"]] == ["Step 1 (Step 1) skipped 1 item."]
    assert "operator skipped item 2 of step 1" in operator.pages.get(f"/runs/{run}/record").text


def test_audit_finds_an_items_events_and_the_confirmation_by_its_file(operator):
    operator.decide(operator.execute(plan(LISTING, LOOP))["id"], 2, "confirm")
    index_new_events()
    found = operator.pages.get("/audit", {"file": "reports/out/d.txt"}).text
    assert "Item 3 of step 2 succeeded" in found
    assert "operator confirmed step 2" in found
    assert "Item 1 of" not in found


def test_the_planner_can_write_a_loop_and_is_told_the_limit(operator, claude):
    claude.will(say(as_model_writes(plan(LISTING | {"for_each": ""}, LOOP))))
    assert [each["for_each"] for each in operator.run(operator.submit())["steps"]] == [None, LOOP["for_each"]]
    [request] = claude.requests
    assert "for_each" in str(request["output_config"])
    assert '"max_items":200' in str(request["system"])
