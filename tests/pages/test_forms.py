"""What the pages' forms refuse, and what they pass on as it was typed."""

import pytest

from tests.support.helpers import plan, step

READ = plan(step(1, "read_file", path="README.md"))
OUT_OF_DATE = "This page is out of date. Reload it to see where the run stands."


@pytest.mark.parametrize(
    ("path", "posted", "message"),
    [
        ("approve", {}, OUT_OF_DATE),
        ("reject", {"version": "-1"}, OUT_OF_DATE),
        ("revise", {"version": "1" * 10, "comment": "Shorter"}, OUT_OF_DATE),
        ("steps/1/decision", {"decision": "confirm", "attempt": "first"}, OUT_OF_DATE),
        ("steps/1/decision", {"decision": "ponder"}, "Choose what is to happen with the step."),
        ("steps/1/thoughts/1", {"text": "24"}, "Choose what is to happen with the thought."),
        ("steps/1", {"version": "1", "opened": "first"}, OUT_OF_DATE),
    ],
)
def test_a_request_that_no_current_page_sends_changes_nothing(operator, path, posted, message):
    run = operator.submit(READ)
    before = operator.kinds(run)
    answer = operator.pages.post(f"/runs/{run}/{path}", posted)
    assert (answer.status_code, message in answer.text, operator.kinds(run)) == (422, True, before)


def test_a_comment_keeps_its_nul_and_its_lines(operator):
    run = operator.submit(READ)
    operator.pages.post(f"/runs/{run}/reject", {"version": "1", "comment": "One\0\r\n  two"})
    assert operator.events(run)[-1]["data"]["comment"] == "One\0\n  two"


def test_a_member_with_no_such_role_is_refused_and_the_name_is_kept(admin):
    answer = admin.pages.post("/team", {"name": "ann", "role": "owner"})
    assert (answer.status_code, 'value="ann"' in answer.text) == (422, True)
    assert "Choose one of the roles: requester, operator, auditor, admin." in answer.text
