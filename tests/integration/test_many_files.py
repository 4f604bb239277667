"""When the files of a long plan are compared."""

import mmap

import pytest

from runs.engine.toolkit.workspace import Workspace
from tests.engine.helpers import put
from tests.support.helpers import plan, step
from tests.support.inline import work

COUNT = 5


@pytest.fixture
def reads(home, policy):
    policy("max_steps = 100")
    put(home.workspace, {f"notes/{number}.md": "old" for number in range(1, COUNT + 1)})
    return [step(n, "read_file", *[n - 1] * (n > 1), path=f"notes/{n}.md") for n in range(1, COUNT + 1)]


def test_untouched_files_are_opened_only_at_the_start_before_a_side_effect_and_at_the_end(operator, reads, monkeypatch):
    write = step(90, "write_file", COUNT, path="reports/a.md", content="new")
    later = [step(n, "wait", n - 1, seconds=0) for n in range(91, 95)]
    run, compared, real = operator.start(plan(*reads, write, *later)), [], Workspace.states
    monkeypatch.setattr(Workspace, "states", lambda self, paths: compared.append(len(paths)) or real(self, paths))
    work()
    assert (operator.run(run)["status"], compared) == ("succeeded", [COUNT] * 3)


def test_a_change_through_a_memory_map_stops_a_side_effect(operator, probe, reads, home, meanwhile):
    with (home.workspace / "notes/1.md").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        meanwhile(lambda: mapped.write(b"new"))
        held = probe.step(90, "hold", COUNT, note="meanwhile")
        run = operator.execute(plan(*reads, held, probe.step(91, "count", 90)))
    assert (run["status"], run["steps"][-1]["status"]) == ("review", "pending")
    assert "`notes/1.md` was changed" in run["findings"][0]["message"]


def test_such_a_change_is_recorded_though_only_reads_remain(operator, probe, reads, home, meanwhile):
    with (home.workspace / "notes/1.md").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        meanwhile(lambda: mapped.write(b"new"))
        run = operator.execute(
            plan(*reads, probe.step(90, "hold", COUNT, note="meanwhile"), step(91, "list_files", 90))
        )
    [noticed] = operator.events(run["id"], "run.drift_noticed")
    assert (run["status"], noticed["data"]["files"][0]["path"]) == ("succeeded", "notes/1.md")
