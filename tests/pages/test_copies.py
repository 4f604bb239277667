"""The plan that "Run again" submits."""

import pytest

from tests.support.helpers import plan, step

READ = step(1, "read_file", path="README.md")
WRITE = step(2, "write_file", 1, path="reports/a.md", content="${steps.1}")


def again(member, run):
    return member.run(member.pages.post(f"/runs/{run}/again").url.rsplit("/", 1)[1])


@pytest.mark.slow
def test_a_skipped_step_that_still_fits_is_copied(operator):
    run = operator.execute(plan(READ, WRITE))["id"]
    operator.decide(run, 2, "skip")
    assert again(operator, run)["plan"] == plan(READ, WRITE)


def test_a_step_that_was_added_later_waits_for_the_finished_step_that_used_its_file(operator):
    first = step(3, "write_file", path="reports/b.md", content="First")
    later = step(4, "write_file", path="reports/b.md", content="Second")
    run = operator.execute(plan(READ, WRITE, first))["id"]
    operator.act(run, "pause")
    operator.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": plan(READ, first, later)})
    assert operator.approve(run)["status"] == "succeeded"
    copy = again(operator, run)
    assert (copy["findings"], copy["plan"]["steps"]) == ([], [READ, first, later | {"depends_on": [3]}])
