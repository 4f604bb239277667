"""Text that a step has seen only in part never takes the place of the whole."""

import pytest

from tests.support.helpers import plan, step
from tests.support.inline import statuses
from tests.support.messages import KEY, use

pytestmark = pytest.mark.usefixtures("sound_record")
LIST = "reports/list.txt"
LINES = "one\ntwo\none\ntwo\n"


@pytest.fixture
def file(home, policy):
    policy("max_replans = 0")
    (home.workspace / "reports").mkdir()
    return home.workspace / LIST


def write(id, content, path="reports/copy.txt"):
    return step(id, "write_file", path=path, content=content)


@pytest.mark.parametrize("line", ["needle" + "x" * 400, "x" * 400 + "needle"], ids=["its end", "its start"])
def test_a_line_that_search_has_cut_is_not_written(operator, file, line):
    file.write_text(line)
    run = operator.execute(plan(step(1, "search", query="needle"), write(2, "${steps.1.items[0].text}")))
    assert statuses(run) == ["failed", "succeeded", "failed"]
    assert "A part of the output of step 1 was left out" in run["error"]


def test_the_path_of_a_cut_line_and_a_whole_line_with_an_ellipsis_can_be_written(operator, file):
    file.write_text("needle" + "x" * 400 + "\nneedle…\n")
    content = "${steps.1.items[0].path} ${steps.1.items[1].text}"
    run = operator.execute(plan(step(1, "search", query="needle"), write(2, content)))
    assert operator.decide(run["id"], 2, "confirm")["status"] == "succeeded"
    assert file.with_name("copy.txt").read_text() == f"{LIST} needle…"


def test_a_summary_without_a_model_can_quote_a_cut_line(operator, file):
    file.write_text("x" * 400 + " needle " + "y" * 400)
    run = operator.execute(plan(step(1, "search", query="needle"), step(2, "synthesize", 1), write(3, "${steps.2}")))
    assert operator.decide(run["id"], 3, "confirm")["status"] == "succeeded"
    assert f"1  …{'x' * 99} needle {'y' * 191}…\n" in file.with_name("copy.txt").read_text()


def rewritten(operator, claude, reads, content="${steps.1}"):
    claude.will(use(*(("read_file", {"path": LIST} | each) for each in reads)), "new\n")
    return operator.execute(plan(step(1, "agent", goal="Tidy the list"), write(2, content, LIST)))


@pytest.mark.parametrize(
    ("text", "read", "content"),
    [
        (LINES, {"end_line": 2}, "${steps.1}"),
        (LINES, {"start_line": 2, "path": "reports\\list.txt"}, "${steps.1}"),
        (LINES * 2_000, {}, "# List\n${steps.1}"),
        (f"{LINES}token: {KEY}\n", {}, "${steps.1}"),
    ],
    ids=["the first lines", "the last lines", "one part, put under a heading", "a masked secret"],
)
def test_an_agent_does_not_replace_a_file_of_which_it_has_missed_something(operator, claude, file, text, read, content):
    file.write_text(text)
    run = rewritten(operator, claude, [read], content)
    assert statuses(run)[:2] == ["failed", "failed"]
    assert f"only a part of `{LIST}`" in run["error"]


@pytest.mark.parametrize("reads", [[{}], [{"end_line": 1}, {"start_line": 2}], [{"path": "README.md"}]])
def test_an_agent_may_replace_a_file_that_it_has_read_whole_or_not_at_all(operator, claude, file, reads):
    file.write_bytes(LINES.replace("\n", "\r\n").encode())
    run = rewritten(operator, claude, reads)
    assert (operator.decide(run["id"], 2, "confirm")["status"], file.read_text()) == ("succeeded", "new\n")
