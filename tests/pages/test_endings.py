"""How pages, lists and the API show a run's outcome."""

import re

import pytest

from runs.actions.change import change
from runs.actions.forgetting import Removal, forget
from runs.audit.ledger import SYSTEM
from runs.models import Chain, EventKind, RunOutcome, RunStatus
from runs.web.forms.criteria import EventForm
from tests.support.audit import READ, found, listed, sheet, text_of
from tests.support.helpers import plan, step
from tests.support.inline import work

NO_CHART = "No <b>chart</b>: nothing can draw one."


@pytest.fixture
def ended(operator):
    """The ids of a run that is done, one that is partly done, and one that was declined."""
    done, partly = (operator.execute(each)["id"] for each in (READ, READ | {"left_out": [NO_CHART, "No mail."]}))
    with change(declined := operator.submit(READ), SYSTEM) as c:
        c.end(RunStatus.FAILED, "It cannot be done.", RunOutcome.DECLINED)
    return done, partly, declined


def badges(html):
    return re.findall(r'class="badge (\w+)">([^<]+)', html)


def test_only_a_run_that_is_done_is_green(operator, ended):
    expected = [("green", "Succeeded"), ("amber", "Partly done"), ("grey", "Declined")]
    headings = (operator.pages.get(f"/runs/{run}").text.partition('id="heading"')[2] for run in ended)
    assert [badges(heading)[0] for heading in headings] == expected
    for path, part in (("/runs", "runs"), ("/", "recent")):
        assert badges(operator.pages.get(path).text.partition(f'id="{part}"')[2])[::-1] == expected


def test_what_is_missing_is_on_every_page_that_shows_the_run(operator, ended):
    run = f"/runs/{ended[1]}"
    for path in (run, f"{run}/result", f"{run}/record", "/runs", "/", "/audit", "/audit/overview"):
        assert NO_CHART in text_of(operator.pages.get(path)), path
    assert "Done 1 Partly done 1 Declined 1 As a table" in text_of(operator.pages.get("/audit/overview"))


def test_a_skipped_step_is_named_in_one_note(home, operator):
    home.policy.write_text('[tools]\nconfirm = ["list_files"]')
    run = operator.execute(plan(step(1, "list_files")))["id"]
    operator.call("POST", f"/runs/{run}/steps/1/decision", {"attempt": 1, "decision": "skip"})
    work()
    result = text_of(operator.pages.get(f"/runs/{run}/result"))
    assert ("was skipped." in result, "Skipped Step 1" in result) == (True, False)


def test_lists_sheets_and_the_api_filter_by_outcome_and_give_it(operator, ended):
    for outcome, run in zip(RunOutcome.values, ended, strict=True):
        assert listed(operator, outcome=outcome) == [run]
        assert found(operator, outcome=outcome).count("run.submitted") == 1
        [item] = operator.call("GET", f"/runs?outcome={outcome}")["items"]
        assert (item["id"], item["outcome"], bool(item["missing"])) == (run, outcome, outcome == "partly_done")
    assert operator.run(ended[1])["missing"][1] == {"kind": "left_out", "step": None, "text": "No mail."}
    [row] = sheet(operator, "/runs.csv", outcome="partly_done")
    assert (row["status"], row["outcome"], row["missing"]) == ("succeeded", "partly_done", f"{NO_CHART}\nNo mail.")
    days = sheet(operator, "/audit/overview.csv")
    counts = [sum(int(day[name]) for day in days) for name in ("runs: succeeded", "outcome: partly done")]
    assert counts == [2, 1]


def test_a_run_stays_partly_done_when_its_content_is_removed(operator, ended):
    forget(SYSTEM, Chain.objects.get(run=ended[1]), Removal.by_age(0))
    run = operator.run(ended[1])
    assert (run["outcome"], [gap["text"] for gap in run["missing"]]) == ("partly_done", ["[content removed]"])
    assert "chart" not in str(operator.events(ended[1])) + text_of(operator.pages.get(f"/runs/{ended[1]}/record"))


def test_audit_offers_every_kind_of_event_in_plain_words():
    groups = [options for _, options in EventForm.base_fields["kind"].choices if isinstance(options, list)]
    offered = [option for options in groups for option in options]
    assert sorted(kind for kind, _ in offered) == sorted(EventKind)
    assert [name for _, name in offered if not re.fullmatch(r"[A-Z][a-z' -]+", name)] == []
