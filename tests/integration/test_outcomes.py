"""Whether a run that succeeds is done or partly done, and what it says is missing."""

import json
from importlib import import_module

import pytest
from django.apps import apps

from runs.models import Attempt, Run
from runs.state.outcomes import missing_of
from tests.support.helpers import plan, step
from tests.support.messages import use
from tests.support.previews import apply_preview, previewed
from tests.support.thinker import thinker

pytestmark = pytest.mark.usefixtures("sound_record")
READ = step(1, "read_file", path="README.md")


def ending(run):
    """The outcome, then the kind and the step of each thing that is missing."""
    row = Run.objects.get(pk=run["id"] if isinstance(run, dict) else run)
    return [row.outcome, *((gap.kind, gap.step) for gap in missing_of(row))]


@pytest.fixture
def files(home):
    (home.workspace / "huge.txt").write_text("0123456789\n" * 100_000)
    (home.workspace / "long.txt").write_text("".join(f"needle {n:05}\n" for n in range(2_000)))
    return home.workspace


def test_a_run_that_did_everything_is_done(operator, files):
    run = operator.execute(plan(READ, step(2, "read_file", path="huge.txt", start_line=5, end_line=9)))
    assert ending(run) == ["done"]
    assert operator.events(run["id"])[-1]["data"] == {"outcome": "done"}


def test_what_the_plan_leaves_out_is_missing_and_is_recorded(operator):
    run = operator.execute(plan(READ, left_out=["No mail is sent."]))
    assert ending(run) == ["partly_done", ("left_out", None)]
    assert operator.events(run["id"])[-1]["data"] == {"outcome": "partly_done", "missing": ["No mail is sent."]}


def test_a_skipped_step_is_missing_with_those_that_waited_for_it(operator):
    save = step(2, "write_file", path="reports/a.md", content="${steps.1}")
    run = operator.execute(plan(READ, save, step(3, "list_files", 2)))
    assert ending(run) == [""]
    assert ending(operator.decide(run["id"], 2, "skip")) == ["partly_done", ("skipped", 2), ("skipped", 3)]


@pytest.mark.parametrize("cut", [step(1, "read_file", path="huge.txt"), step(1, "search", query="needle")])
def test_a_step_that_worked_from_a_cut_output_is_named(operator, files, cut):
    run = operator.execute(plan(cut, step(2, "synthesize", 1, max_words=20)))
    assert ending(run) == ["partly_done", ("cut", 1)]
    assert operator.events(run["id"])[-1]["data"]["missing"][0].endswith("Step 2 worked from that.")
    card = operator.pages.get(f"/runs/{run['id']}").text.partition('id="step-1"')[2].partition("</summary>")[0]
    assert ("Partly done" in card, "green" in card) == (True, False)


def test_a_cut_in_a_preview_counts_once_that_is_applied(operator, files):
    run = previewed(operator, plan(step(1, "search", query="needle")))
    apply_preview(operator, run)
    assert ending(run) == ["partly_done", ("cut", 1)]


def test_a_cut_in_one_item_of_a_loop_counts_with_or_without_a_preview(operator, files):
    searches = plan(step(1, "search", query="${item}") | {"for_each": ["needle", "needle 00007"]})
    run = previewed(operator, searches)
    apply_preview(operator, run)
    assert ending(run) == ending(operator.execute(searches)) == ["partly_done", ("cut", 1)]


def test_a_replacement_that_skipped_a_file_is_partly_done(operator, files, policy):
    policy(tools='[paths]\nwrite = ["**"]')
    (files / "old.bin").write_bytes(b"\0\1needle\0")
    run = previewed(operator, plan(step(1, "replace_in_files", old="needle 00007", new="pin")))
    apply_preview(operator, run)
    assert ending(run) == ["done"]
    run = previewed(operator, plan(step(1, "replace_in_files", old="needle", new="pin")))
    apply_preview(operator, run)
    assert ending(run) == ["partly_done", ("cut", 1)]


LONG = ("read_file", {"path": "long.txt"})


@pytest.mark.parametrize(
    ("calls", "outcome"),
    [
        ([LONG], "partly_done"),
        ([LONG, ("read_file", {"path": "long.txt", "start_line": 1_990})], "partly_done"),
        ([LONG, LONG], "done"),
        ([LONG, ("read_file", {"path": "long.txt", "start_line": 1_500})], "done"),
        ([("search", {"query": "needle"})], "partly_done"),
        ([("read_file", {"path": "huge.txt"})], "partly_done"),
        ([("read_file", {"path": "long.txt", "end_line": 10})], "done"),
    ],
)
def test_an_agent_is_done_only_if_it_got_the_whole_of_what_it_asked_for(operator, claude, files, calls, outcome):
    claude.will(*map(use, calls), "Found.")
    assert ending(operator.execute(plan(step(1, "agent", goal="Look"))))[0] == outcome


def test_a_cut_in_the_planners_look_does_not_count(operator, claude, files):
    claude.will(use(LONG, ("search", {"query": "needle"})), plan(READ))
    run = previewed(operator)
    apply_preview(operator, run)
    assert ending(run) == ["done"]


def test_a_search_that_saw_only_the_start_of_a_lookup_is_partly_done(operator, claude, files):
    lookup = {"lookups": [{"tool": "read_file", "args_json": '{"path": "long.txt"}'}], "thoughts": []}
    claude.will(json.dumps(lookup), json.dumps({"thoughts": ["Answer: needles"]}))
    claude.otherwise = thinker
    problem = {"kind": "text", "statement": "What is in it?"}
    search = step(1, "tree_search", problem=problem, tools=["read_file"], generate="propose", max_depth=1)
    assert ending(operator.execute(plan(search))) == ["partly_done", ("cut", 1)]


def test_the_upgrade_finds_the_outcomes_of_earlier_runs_in_their_records(operator, claude, files):
    claude.will(use(LONG), "Found.", use(("search", {"query": "needle"})), "Found.", use(LONG), "Found.")
    done = [plan(READ), plan(READ, explanation="Nothing is left out.")]
    partly = [
        plan(step(1, "agent", goal="Read")),
        plan(step(1, "agent", goal="Search")),
        plan(step(1, "read_file", path="huge.txt")),
        plan(step(1, "search", query="needle")),
        plan(READ, step(2, "write_file", path="reports/a.md", content="${steps.1}")),
        plan(READ, explanation="The mail is left out, because no tool sends one."),
    ]
    runs = [operator.execute(each)["id"] for each in (*done, *partly)]
    operator.decide(runs[-2], 2, "skip")
    in_preview = previewed(operator, plan(step(1, "agent", goal="Read")))
    apply_preview(operator, in_preview)
    Run.objects.update(outcome="")
    Attempt.objects.update(cut="")

    migration = import_module("runs.migrations.0008_run_outcome")
    migration.find_cuts(apps, None)
    migration.find_outcomes(apps, None)
    assert [ending(run)[0] for run in runs] == ["done"] * len(done) + ["partly_done"] * len(partly)
    assert ending(in_preview) == ["partly_done", ("cut", 1)]
    assert operator.run(runs[-1])["missing"][0]["text"] == partly[-1]["explanation"]
