"""Files that keep changing: they never stop a run for ever, and nothing in them is lost unasked."""

import pytest

from runs.engine.checks.drift import MOST_STOPS
from tests.support.helpers import plan, step
from tests.support.inline import refusal, statuses

pytestmark = pytest.mark.usefixtures("sound_record")
LOG, NOTES = "reports/x.log", "reports/notes.md"


@pytest.fixture
def add_line(home):
    def add(path):
        (home.workspace / path).parent.mkdir(exist_ok=True)
        with (home.workspace / path).open("a") as file:
            file.write("theirs\n")

    return add


def test_replacing_a_log_asks_again_each_time_that_it_has_changed(operator, home, add_line):
    add_line(LOG)
    run = operator.submit(plan(step(1, "write_file", path=LOG, content="ours\n")))
    add_line(LOG)
    assert statuses(operator.approve(run)) == ["waiting", "waiting"]
    add_line(LOG)
    assert statuses(operator.decide(run, 1, "confirm")) == ["waiting", "waiting"]
    assert (home.workspace / LOG).read_text() == "theirs\n" * 3
    assert operator.decide(run, 1, "confirm", attempt=2)["status"] == "succeeded"
    assert (home.workspace / LOG).read_text() == "ours\n"


def test_appending_to_a_busy_log_does_not_ask_again(operator, probe, home, add_line):
    add_line(LOG)
    appends = (
        step(n, "write_file", n - 1, path=LOG, content=c, mode="append") for n, c in [(2, "a\n"), (3, "${steps.1}")]
    )
    run = operator.submit(plan(probe.step(1, "hold", note="b"), *appends))
    add_line(LOG)
    assert statuses(operator.approve(run)) == ["waiting", "succeeded", "succeeded", "waiting"]
    add_line(LOG)
    assert operator.decide(run, 3, "confirm")["status"] == "succeeded"
    assert (home.workspace / LOG).read_text() == "theirs\ntheirs\na\ntheirs\nb"


def past_its_last_drift_version(operator, add_line, *steps):
    add_line(NOTES)
    run = operator.submit(plan(step(1, "read_file", path=NOTES), *steps))
    for version in range(1, MOST_STOPS + 1):
        add_line(NOTES)
        assert refusal(operator.post(run, "approve", version=version)) == (409, "drift")
    return run


def test_a_side_effect_that_rests_on_a_busy_file_asks_once(operator, probe, add_line, meanwhile):
    meanwhile(lambda: add_line(NOTES))
    steps = probe.step(2, "hold", 1, note="meanwhile"), probe.step(3, "count", 2), probe.step(4, "count")
    run = past_its_last_drift_version(operator, add_line, *steps)
    assert statuses(operator.approve(run)) == ["waiting", "succeeded", "succeeded", "waiting", "succeeded"]
    assert "has changed again, and this step rests on it" in operator.pages.get(f"/runs/{run}").text
    add_line(NOTES)
    ended = operator.decide(run, 3, "confirm")
    assert (ended["status"], ended["version"]) == ("succeeded", MOST_STOPS + 1)


def test_a_confirmation_does_not_cover_a_change_that_it_did_not_name(operator, add_line):
    run = past_its_last_drift_version(operator, add_line, step(2, "write_file", path=LOG, content="${steps.1}"))
    assert statuses(operator.approve(run)) == ["waiting", "succeeded", "waiting"]
    add_line(NOTES)
    assert statuses(operator.decide(run, 2, "confirm")) == ["waiting", "succeeded", "waiting"]
    add_line(NOTES)
    assert operator.decide(run, 2, "confirm", attempt=2)["status"] == "succeeded"
