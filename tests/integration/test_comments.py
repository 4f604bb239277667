import pytest

from tests.support.helpers import plan, step
from tests.support.inline import refusal, work

READ = plan(step(1, "read_file", path="README.md"))


def test_a_comment_is_an_event_shown_at_its_step_and_makes_no_version(requester, auditor):
    run = requester.submit(READ)
    answer = requester.post(run, "steps/1/comments", comment="<b>Only</b> the title")
    assert (answer.status_code, answer.json()) == (201, requester.events(run)[-1])
    assert (answer.json()["kind"], answer.json()["data"]) == (
        "step.commented",
        {"step": 1, "comment": "<b>Only</b> the title"},
    )
    page = auditor.pages.get(f"/runs/{run}").text
    assert ("&lt;b&gt;Only&lt;/b&gt; the title" in page, "data-comment" in page) == (True, False)
    assert requester.run(run)["version"] == 1


@pytest.mark.parametrize(
    ("number", "text", "refused"),
    [(2, "Why?", (404, "not_found")), (1, " ", (422, "empty_comment")), (1, "a" * 20_001, (413, "comment_too_long"))],
    ids=["no step", "empty", "long"],
)
def test_a_bad_comment_is_refused(number, text, refused, operator):
    assert refusal(operator.post(operator.submit(READ), f"steps/{number}/comments", comment=text)) == refused


def test_auditors_strangers_and_ended_runs_take_no_comment(operator, auditor, requester):
    run = operator.submit(READ)
    for member, status in ((auditor, 403), (requester, 404)):
        assert member.post(run, "steps/1/comments", comment="Hm").status_code == status
        assert member.pages.post(f"/runs/{run}/steps/1/comments", {"comment": "Hm"}).status_code == status
    operator.approve(run)
    assert refusal(operator.post(run, "steps/1/comments", comment="Hm")) == (409, "wrong_state")
    assert operator.kinds(run, "step.commented") == []


def test_the_planner_is_told_of_comments_even_of_one_that_follows_the_request(operator, claude):
    run = operator.submit(READ)
    operator.post(run, "steps/1/comments", comment="This file is out of date")
    operator.post(run, "revise", version=1, comment="Use the runbook")
    operator.post(run, "steps/1/comments", comment="And it is long")
    claude.will(plan(step(1, "read_file", path="docs/runbook.md")))
    work()
    said, asked = str(claude.requests[-1]).split("A reviewer asks for this revision")
    assert "operator commented on step 1. This file is out of date" in said
    assert ("And it is long" in said, "Use the runbook" in asked) == (True, True)
