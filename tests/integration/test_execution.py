import json

import pytest

from runs.engine.tools.writing import WriteFile
from runs.models import Run
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import statuses, work, working
from tests.support.tools import ODD_OUTPUTS

pytestmark = pytest.mark.usefixtures("sound_record")
threaded = pytest.mark.django_db(transaction=True)


def test_a_step_runs_after_a_dependency_with_a_higher_id(operator, probe):
    run = operator.execute(plan(probe.step(1, "hold", 3), probe.step(2, "hold", 1), probe.step(3, "hold")))
    assert probe.calls == ["3", "1", "2"]
    assert run["steps"][2]["finished_at"] <= run["steps"][0]["started_at"]


@threaded
def test_a_step_starts_as_soon_as_its_own_dependencies_are_done(operator, probe):
    steps = probe.step(1, "hold", held=True), probe.step(2, "hold"), probe.step(3, "hold", 2, held=True)
    run = operator.start(plan(*steps))
    with working(probe.gate):
        wait_for(lambda: len(probe.calls) == 3)
        assert statuses(operator.run(run)) == ["running", "running", "succeeded", "running"]
    assert statuses(operator.run(run)) == ["succeeded"] * 4


@pytest.mark.parametrize("limit", [1, 2, 8])
def test_no_more_than_max_parallel_steps_run_at_once(operator, probe, policy, limit):
    policy(f"max_parallel = {limit}")
    run = operator.execute(plan(*(probe.step(n, "hold") for n in range(1, 6))))
    changes = [1 if kind == "step.started" else -1 for kind in operator.kinds(run["id"], "step")]
    assert max(sum(changes[:n]) for n in range(len(changes))) == min(limit, 5)
    assert run["status"] == "succeeded"


def test_a_whole_reference_keeps_its_type_and_one_in_text_becomes_text(operator, probe, home):
    search = step(1, "search", query="ENDPOINT", glob="src/config.py")
    line = "${steps.1.items[0].line}"
    read = step(2, "read_file", path="${steps.1.items[0].path}", start_line=line, end_line=line)
    run = operator.execute(plan(search, read, probe.step(3, "hold", note=f"line {line}"), result=2))
    number = run["steps"][0]["output"]["items"][0]["line"]
    assert run["steps"][1]["resolved_args"] == {"path": "src/config.py", "start_line": number, "end_line": number}
    assert run["result"].strip() == (home.workspace / "src/config.py").read_text().splitlines()[number - 1]
    assert probe.calls == [f"line {number}"]


@pytest.mark.usefixtures("no_replans")
def test_a_reference_to_nothing_fails_its_step_and_stops_the_rest(operator, probe):
    read = step(2, "read_file", path="${steps.1.items[0].path}")
    run = operator.execute(plan(step(1, "search", query="no such words"), read, probe.step(3, "count", 1)))
    assert statuses(run) == ["failed", "succeeded", "failed", "cancelled"]
    assert "has no `items[0]`" in run["error"]


@pytest.mark.usefixtures("no_replans")
def test_a_cut_output_is_never_written(operator, home):
    (home.workspace / "big.txt").write_text("a line of text\n" * 80_000)
    # The plan does not name the file, or it would be blocked before it ran.
    read = step(2, "read_file", path="${steps.1.items[0].path}")
    write = step(3, "write_file", path="reports/a.md", content="${steps.2}")
    run = operator.execute(plan(step(1, "list_files", glob="big.txt"), read, write))
    assert statuses(run) == ["failed", "succeeded", "succeeded", "failed"]
    assert run["steps"][1]["output"].endswith("longer than 1 MB]")
    assert not (home.workspace / "reports/a.md").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("does", "stored"),
    [
        ("nul", "a\0b"),
        ("long number", 1234567890123456789),
        ("nan", {"x": "NaN", "y": "-Infinity"}),
        ("broken utf-8", "caf\ufffd"),
        ("surrogate", {"\ufffd": "\ufffd"}),
        ("endless number", "[cut: the output cannot be stored]"),
        ("unprintable", "[cut: the output cannot be stored]"),
        ("deep", json.dumps(ODD_OUTPUTS["deep"])),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_an_odd_output_keeps_its_outcome(operator, probe, does, stored):
    run = operator.execute(plan(probe.step(1, "odd", does=does)))
    assert (run["status"], run["result"]) == ("succeeded", stored)
    assert operator.events(run["id"], "step.succeeded")[0]["data"]["output"] == stored


@pytest.mark.usefixtures("no_replans")
def test_a_check_that_breaks_fails_the_step_and_not_the_worker(operator, monkeypatch):
    run = operator.start(plan(step(1, "write_file", path="reports/a.md", content="a")))
    monkeypatch.setattr(WriteFile, "file_diff", lambda *args: 1 / 0)
    work()
    assert "ZeroDivisionError" in operator.run(run)["error"]


@pytest.mark.parametrize(
    ("expect", "note", "status"),
    [
        ({"not_empty": True}, "a", "succeeded"),
        ({"not_empty": True}, " ", "failed"),
        ({"contains": "port"}, "the port", "succeeded"),
        ({"contains": "port"}, "the host", "failed"),
    ],
)
@pytest.mark.usefixtures("no_replans")
def test_expect_decides_the_outcome_and_keeps_the_output(operator, probe, expect, note, status):
    run = operator.execute(plan(probe.step(1, "hold", note=note) | {"expect": expect}))
    assert (run["status"], run["steps"][0]["output"]) == (status, note)


@pytest.mark.usefixtures("no_replans")
def test_a_side_effect_with_an_unmet_expectation_says_that_it_happened(operator, probe):
    run = operator.execute(plan(probe.step(1, "count") | {"expect": {"contains": "x"}}))
    assert "stays changed" in run["error"]
    assert probe.calls == ["1"]


def test_a_run_cancelled_before_its_job_comes_runs_nothing(operator, probe):
    run = operator.start(plan(probe.step(1, "count")))
    assert statuses(operator.act(run, "cancel")) == ["cancelled", "cancelled"]
    assert probe.calls == []


@threaded
def test_cancel_stops_reads_and_lets_a_side_effect_end(operator, probe):
    under_way = probe.step(1, "hold", held=True), step(2, "wait", seconds=3000), probe.step(3, "count", held=True)
    run = operator.start(plan(*under_way, probe.step(4, "count", 3)))
    with working(probe.gate):
        wait_for(lambda: len(probe.calls) == 2)
        operator.post(run, "cancel")
        wait_for(lambda: statuses(operator.run(run)) == [*["cancelled"] * 3, "running", "cancelled"])
    assert statuses(operator.run(run)) == [*["cancelled"] * 3, "succeeded", "cancelled"]
    assert sorted(probe.calls) == ["1", "3"]
    assert Run.objects.values_list("lease_until", "due_at").get() == (None, None)
