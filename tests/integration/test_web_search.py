import pytest

from tests.support.helpers import plan, step
from tests.support.inline import codes, statuses
from tests.support.messages import say, use

PAGES = [("https://a.example/1", "First", "It opened in 1889."), ("https://b.example/2", "Second", None)]
SEARCH = plan(step(1, "search", query="When did it open?", source="web"))


@pytest.fixture
def web(policy):
    def allow(top="max_replans = 0"):
        policy(top, "[network]\nweb_search = true")

    allow()
    return allow


def test_it_is_off_unless_the_policy_allows_it(admin, claude):
    run = admin.submit(SEARCH)
    assert codes(admin.run(run)) == ["host_denied"]
    assert admin.post(run, "approve", version=1, override="Please").status_code == 422


def test_it_needs_a_model(operator, web):
    assert codes(operator.run(operator.submit(SEARCH))) == ["needs_model"]


@pytest.mark.parametrize("stop", ["end_turn", "pause_turn"])
def test_sources_are_kept_and_the_search_is_paid_for(operator, web, claude, stop):
    claude.will(say(found=PAGES, stop_reason=stop))
    run = operator.execute(SEARCH)
    assert run["result"]["items"] == [
        {"path": "https://a.example/1", "line": 0, "text": "First\nIt opened in 1889."},
        {"path": "https://b.example/2", "line": 0, "text": "Second"},
    ]
    assert run["usage"]["cost_usd"] == 0.0102  # a cent for the search, and 1,000 tokens in and 200 out
    assert claude.requests[0]["tools"] == [{"type": "web_search_20250305", "name": "web_search", "max_uses": 1}]


def test_busy_search_is_tried_again_and_no_pages_is_a_success(operator, web, claude):
    claude.will(say(found="too_many_requests"), say(found=[]))
    run = operator.execute(SEARCH)
    assert (run["result"]["items"], run["usage"]["calls"], run["usage"]["cost_usd"]) == ([], 2, 0.0104)


@pytest.mark.parametrize(
    ("reply", "cause"), [(say(found="query_too_long"), "query_too_long"), ("1889", "without searching")]
)
def test_answer_with_no_sources_is_a_failure(operator, web, claude, reply, cause):
    claude.will(reply)
    assert cause in operator.execute(SEARCH)["error"]


def test_promise_8_a_search_is_reserved_before_it_is_made(operator, web, claude):
    web("max_cost_usd = 0.01")
    assert ("max_cost_usd" in operator.execute(SEARCH)["error"], claude.requests) == (True, [])


def test_query_from_an_earlier_step_pauses(operator, web, claude):
    run = operator.execute(
        plan(step(1, "read_file", path="docs/runbook.md"), step(2, "search", query="${steps.1}", source="web"))
    )
    assert (statuses(run), claude.requests) == (["waiting", "succeeded", "waiting"], [])


def test_agent_cannot_search_the_web_unseen(operator, web, claude):
    claude.will(use(("search", {"query": "what it has read", "source": "web"})), "Done")
    run = operator.execute(plan(step(1, "agent", goal="Look")))
    assert operator.kinds(run["id"], "tool.") == ["tool.refused"]
