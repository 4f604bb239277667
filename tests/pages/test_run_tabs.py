import html
import json
import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.actions.forgetting import Removal, forget
from runs.audit.ledger import SYSTEM
from runs.models import Attempt, Step
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import codes, statuses


def reading(path, **args):
    return plan(step(1, "read_file", path=path, **args))


def compared(member, run, query=""):
    page = member.pages.get(f"/runs/{run}/changes{query}").text
    return [int(number) for number in re.findall(r'value="(\d+)" selected', page)], page


def test_changes_open_on_the_first_proposal_until_a_version_is_approved(operator):
    run = operator.submit(reading("README.md"))
    for path in ("src/llm.py", "src/config.py"):
        operator.edit(run, reading(path))
    versions, page = compared(operator, run)
    assert (versions, "<del>README.md</del>" in page, "Since the first proposal" in page) == ([1, 3], True, True)
    assert [compared(operator, run, query)[0] for query in ("?to=3", "?from=2", "?from=3&to=1")] == [
        [2, 3],
        [2, 3],
        [3, 1],
    ]


def test_changes_open_on_all_since_the_last_approval(operator):
    run = operator.submit(reading("README.md"))
    operator.edit(run, reading("README.md", start_line=999))
    operator.approve(run)
    operator.edit(run, plan(step(2, "read_file", path="src/llm.py")))
    versions, page = compared(operator, run)
    assert (versions, "Since the last approval." in page) == ([2, 4], True)
    operator.approve(run)
    assert "Nothing has changed since version 4 was approved" in compared(operator, run)[1]


def test_the_json_tab_shows_any_version_to_whoever_sees_the_run(operator, auditor, requester):
    run = operator.submit(reading("<b>.md"))
    first = operator.run(run)
    operator.edit(run, reading("README.md"))
    operator.approve(run)
    page = auditor.pages.get(f"/runs/{run}/raw?version=1").text
    assert json.loads(html.unescape(re.search(r'tall raw">(.*?)</pre>', page, re.S)[1])) == first["plan"]
    assert (first["plan_hash"] in page, "<b>" in page) == (True, False)
    assert operator.run(run)["plan_hash"] in auditor.pages.get(f"/runs/{run}/raw?version=99").text
    assert requester.pages.get(f"/runs/{run}/raw").status_code == 404


def test_run_again_copies_the_plan_and_none_of_its_approval(admin, operator, auditor, requester):
    run = admin.submit(plan(step(1, "write_file", path="NOTES.md", content="a")), task="Leave a note")
    first = admin.approve(run, override="Just this once")
    assert ["Run again" in each.pages.get(f"/runs/{run}").text for each in (operator, auditor)] == [True, False]
    assert [each.pages.post(f"/runs/{run}/again").status_code for each in (auditor, requester)] == [403, 404]
    copy = operator.run(operator.pages.post(f"/runs/{run}/again").url.rsplit("/", 1)[1])
    assert (copy["task"], copy["plan_hash"]) == ("Leave a note", first["plan_hash"])
    assert (statuses(copy), codes(copy)) == (["review", "pending"], ["path_denied"])
    record = auditor.pages.get(f"/runs/{copy['id']}/record").text
    assert (f'a copy of <a href="/runs/{run}">' in record, f"submitted a copy of run {run}" in record) == (True, True)


def test_the_time_chart_comes_at_the_end_and_leaves_out_waiting(operator):
    steps = [step(1, "read_file", path="README.md"), step(2, "write_file", path="reports/a.md", content="${steps.1}")]
    run = operator.execute(plan(*steps))["id"]
    assert "When each step ran" not in operator.pages.get(f"/runs/{run}/result").text
    operator.decide(run, 2, "confirm")
    for number, start, seconds in ((1, 0, 3), (2, 3603, 1)):
        began = Step.objects.get(run=run, number=1).run.created_at + timedelta(seconds=start)
        Attempt.objects.filter(step__number=number).update(started_at=began)
        Step.objects.filter(number=number).update(finished_at=began + timedelta(seconds=seconds))
    page = operator.pages.get(f"/runs/{run}/result").text
    assert re.findall(r'<rect x="([\d.]+)%" y="6" width="([\d.]+)%"', page) == [("0.00", "75.00"), ("75.00", "25.00")]
    assert "60 min in which no step ran" in page


def test_a_result_is_the_result_so_far_until_the_run_has_ended(operator):
    steps = [step(1, "read_file", path="README.md"), step(2, "write_file", path="reports/a.md", content="${steps.1}")]
    run = operator.execute(plan(*steps))["id"]
    assert "Result so far, from step 1" in operator.pages.get(f"/runs/{run}").text
    operator.decide(run, 2, "confirm")
    assert "Result, from step 1" in operator.pages.get(f"/runs/{run}").text


@pytest.mark.slow
def test_a_large_plan_is_drawn_whole_with_the_queries_of_a_small_one(operator, home):
    home.policy.write_text("max_steps = 1000\n[tools]\n")
    counts = []
    for size in (3, 120):
        writes = [step(n, "write_file", path=f"reports/{n // 2}.md", content=str(n)) for n in range(1, size)]
        run = operator.submit(plan(*writes, step(size, "synthesize", *range(1, size))))
        for number in range(1, size, 30):
            operator.post(run, f"steps/{number}/comments", comment="Why?")
        with CaptureQueriesContext(connection) as queries:
            page = operator.pages.get(f"/runs/{run}").text
        boxes = re.findall(r'<rect x="(\d+)" y="(\d+)" width="(\d+)" height="30"', page)
        assert len(set(boxes)) == size
        assert all(int(x) + int(width) <= 320 for x, _, width in boxes)
        counts.append(len(queries))
    assert counts[0] == counts[1]


def test_a_plan_whose_content_was_removed_is_not_run_again(operator):
    run = operator.submit(plan(step(1, "read_file", path="README.md"), step(2, "synthesize", 1)))
    operator.post(run, "steps/1/comments", comment="A private remark")
    operator.approve(run)
    removal = Removal.by_age(0)
    forget(SYSTEM, *removal.chains, removal)
    page = operator.pages.get(f"/runs/{run}").text
    assert ("Run again" in page, "A private remark" in page, "When each step ran" in page) == (False, False, True)
    assert operator.pages.post(f"/runs/{run}/again").status_code == 409
    assert "no longer has that hash" in operator.pages.get(f"/runs/{run}/raw").text


def test_the_page_names_the_hosts_that_a_plan_would_reach(operator, home):
    home.policy.write_text(ALL_TOOLS + '[network]\nhosts = ["*.example"]\n')
    steps = [step(1, "http_get", url="https://a.example/x"), step(2, "http_get", url="${steps.1.body}")]
    page = operator.pages.get(f"/runs/{operator.submit(plan(*steps))}").text
    assert '"hosts"> <code>a.example</code> <p>in step 2, hosts that are not known yet' in " ".join(page.split())
    assert "Steps 1 and 2 will use the network." in page
