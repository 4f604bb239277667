import re

import pytest

from tests.support.helpers import plan, step
from tests.support.inline import refusal, statuses, work
from tests.support.sandbox import require_sandbox

WRITES = plan(
    step(1, "read_file", path="README.md", end_line=1),
    *(step(n, "write_file", 1, path=f"reports/{n}.md", content=f"<b>{n}</b> ${{steps.1}}") for n in (2, 3, 4)),
)


def seen(*steps):
    return [{"step": number, "attempt": 1} for number in steps]


def form_on(page):
    return dict(re.findall(r'name="(version|attempts)"\s+value="([^"]*)"', page.text))


@pytest.fixture
def run(operator):
    return operator.execute(WRITES)["id"]


def ask_again(operator, run, home):
    """Step 3's file changes, so that its confirmation leads to a second question."""
    (home.workspace / "reports").mkdir(exist_ok=True)
    (home.workspace / "reports/3.md").write_text("by hand\n")
    assert operator.decide(run, 3, "confirm")["steps"][2]["attempt"] == 2


def test_only_the_named_steps_are_confirmed_each_in_the_record(operator, run, home):
    after = operator.act(run, "confirm", steps=seen(2, 4), comment="Both are fine")
    assert statuses(after) == ["waiting", "succeeded", "succeeded", "waiting", "succeeded"]
    assert sorted(path.name for path in home.workspace.glob("reports/?.md")) == ["2.md", "4.md"]
    events = operator.events(run, "step.confirmed")
    assert [(e["actor"], e["data"]["step"], e["data"]["comment"]) for e in events] == [
        ("operator", 2, "Both are fine"),
        ("operator", 4, "Both are fine"),
    ]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (seen(2, 3, 4), (409, "stale_attempt")),
        (seen(1, 2), (409, "wrong_state")),
        (seen(2, 9), (404, "not_found")),
        (seen(2, 2), (422, "invalid_request")),
        ([], (422, "invalid_request")),
    ],
)
def test_if_one_cannot_be_confirmed_none_is(operator, run, home, steps, expected):
    ask_again(operator, run, home)
    before = operator.kinds(run)
    assert refusal(operator.post(run, "confirm", steps=steps)) == expected
    assert (operator.kinds(run), statuses(operator.run(run))[2:]) == (before, ["waiting"] * 3)


def test_own_work_is_not_confirmed(operator, run, home):
    home.policy.write_text("self_approval = false\n[tools]\n")
    assert refusal(operator.post(run, "confirm", steps=seen(2, 3))) == (403, "self_approval")


def test_the_page_confirms_what_it_showed_or_else_shows_what_stands(operator, run, home):
    page = operator.pages.get(f"/runs/{run}/confirm")
    assert (page.text.count("&lt;b&gt;"), "<b>" in page.text) == (3, False)
    ask_again(operator, run, home)
    again = operator.pages.post(f"/runs/{run}/confirm", form_on(page) | {"comment": "Typed once"})
    assert again.status_code == 409
    assert [text for text in ("Nothing was confirmed", "by hand", "Typed once") if text not in again.text] == []
    assert operator.pages.post(f"/runs/{run}/confirm", form_on(again)).url == f"/runs/{run}"
    work()
    assert operator.run(run)["status"] == "succeeded"
    assert "No step waits" in operator.pages.get(f"/runs/{run}/confirm").text


@pytest.mark.parametrize("attempts", ["", "2", "2:x", "2:1 2:1", "2:" + "9" * 30])
def test_a_damaged_form_confirms_nothing(operator, run, attempts):
    assert operator.pages.post(f"/runs/{run}/confirm", {"version": 1, "attempts": attempts}).status_code == 422
    assert operator.kinds(run, "step.confirmed") == []


@pytest.mark.slow
def test_a_commands_changes_are_shown_and_confirmed_beside_a_write(operator, home):
    require_sandbox()
    command = step(3, "run_command", command="mkdir -p reports && echo $((6 * 7))nd > reports/made.txt")
    run = operator.execute(plan(*WRITES["steps"][:2], command))["id"]
    page = operator.pages.get(f"/runs/{run}/confirm")
    assert ("42nd" in page.text, "2 files will change" in page.text) == (True, True)
    assert not (home.workspace / "reports/made.txt").exists()
    operator.pages.post(f"/runs/{run}/confirm", form_on(page))
    work()
    assert (operator.run(run)["status"], (home.workspace / "reports/made.txt").read_text()) == ("succeeded", "42nd\n")
