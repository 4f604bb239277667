import json

import pytest

from runs.audit import traces
from runs.models import Content
from tests.support.helpers import plan, step
from tests.support.inline import refusal, work
from tests.support.record import printed

pytestmark = pytest.mark.usefixtures("sound_record")

READ = plan(step(1, "read_file", path="README.md"))


def follow(member, run, task="Now also this", **body):
    number = member.call("POST", "/runs", {"task": task, "follows": run} | body)["id"]
    work()
    return number


def earlier_in(request):
    """What the planner was told of the earlier run."""
    return json.loads(request["messages"][0]["content"].partition("and is data:\n")[2].partition("\n")[0])


def test_the_planner_is_told_the_task_the_result_and_the_changes_for_every_plan(operator, claude, home):
    (home.workspace / "total.txt").write_text("The total is 42.")
    writing = step(2, "write_file", path="reports/a.md", content="A new line\n")
    first = operator.execute(plan(step(1, "read_file", path="total.txt"), writing, result=1, left_out=["No mail."]))
    claude.will(READ, READ, READ)
    second = follow(operator, first["id"], "Now also halve it")
    operator.act(second, "revise", version=1, comment="Again")
    told = earlier_in(claude.requests[0])
    assert "+A new line" in told["diff"]
    assert (told["task"], told["result"], told["changed_files"]) == ("A task", "The total is 42.", "added reports/a.md")
    assert (told["missing"], earlier_in(claude.requests[1])) == ("No mail.", told)

    operator.act(second, "reject", version=1)
    third = follow(operator, second)
    expected = {"tasks_before_it": "A task", "task": "Now also halve it", "ended_as": "rejected"}
    assert earlier_in(claude.requests[2]) == expected
    assert (operator.run(third)["follows"], operator.run(second)["thread"]) == (second, [first["id"], second, third])


def test_a_long_result_is_cut_between_words_and_marked(operator, claude, home):
    (home.workspace / "long.txt").write_text("0123456789ab " * 5_000)
    claude.will(READ)
    follow(operator, operator.execute(plan(step(1, "read_file", path="long.txt")))["id"])
    kept, _, mark = earlier_in(claude.requests[0])["result"].partition("\n")
    assert (set(kept.split()), mark) == ({"0123456789ab"}, f"[cut: {65_000 - len(kept)} more characters]")
    assert len(kept) <= 16_000


def test_only_a_run_that_has_ended_and_that_one_may_see_can_be_followed(requester, operator):
    def refused(member, run, **body):
        return refusal(member.request("POST", "/runs", {"task": "More", "follows": run} | body))

    ended = operator.execute(READ)["id"]
    assert [refused(requester, run) for run in (ended, 999, 10**30)] == [(404, "not_found")] * 3
    assert refused(operator, operator.submit(READ)) == (409, "wrong_state")
    assert refused(operator, ended, mode="explore") == (422, "invalid_request")


def test_a_key_is_for_one_earlier_run(operator):
    first, second = (operator.execute(READ)["id"] for _ in range(2))
    sent = [
        operator.request("POST", "/runs", {"task": "More", "follows": run}, **{"Idempotency-Key": "k"})
        for run in (first, first, second)
    ]
    assert (sent[0].json()["id"], refusal(sent[2])) == (sent[1].json()["id"], (409, "key_reused"))


def test_a_thread_shows_nobody_a_run_that_they_may_not_see(requester, operator):
    first = requester.submit(READ)
    operator.approve(first)
    private = follow(operator, first, "Private words", plan=READ)
    own = follow(requester, first, "Open words", plan=READ)
    assert (requester.run(first)["thread"], operator.run(own)["thread"]) == ([first, own], [first, private, own])
    pages = [member.pages.get(f"/runs/{first}").text for member in (requester, operator)]
    assert [("Open words" in page, "Private words" in page) for page in pages] == [(True, False), (True, True)]


def test_forgetting_a_value_reaches_its_copy_in_a_follow_up(operator, claude, home, monkeypatch):
    leaked = 'leaked"value-123'
    (home.workspace / "leak.txt").write_text(f"The key is {leaked}")
    claude.will(READ)
    second = follow(operator, operator.execute(plan(step(1, "search", query="The key is")))["id"])
    operator.act(second, "cancel")
    holding = Content.objects.filter(body__contains="value-123")
    assert holding.filter(chain__run=second).count() == 2
    monkeypatch.setattr(traces, "scrub", list)  # it cannot run inside the test's transaction
    printed("forget", "--value", typed=leaked.encode())
    assert not holding.exists()
    printed("forget", "--older-than", 0)
    assert not Content.objects.filter(body__contains="The key is").exists()
    assert operator.pages.get(f"/runs/{second}").status_code == 200
