import pytest
from django.db.models.signals import post_init

from runs.models import Content
from tests.support.helpers import plan, step


@pytest.fixture
def loaded():
    """The text of all content that is read from the database."""
    bodies = []

    def note(instance, **_):
        bodies.append(instance.__dict__.get("body", ""))

    post_init.connect(note, Content)
    yield bodies
    post_init.disconnect(note, Content)


def test_a_list_of_runs_neither_sends_nor_loads_outputs_and_keeps_all_else(operator, home, loaded):
    (home.workspace / "big.txt").write_text("a needle in the output\n")
    copy = step(2, "write_file", 1, path="reports/copy.txt", content="${steps.1}")
    run = operator.execute(plan(step(1, "read_file", path="big.txt"), copy))["id"]
    whole = operator.decide(run, 2, "confirm")
    assert "needle" in whole["result"]
    assert "needle" in whole["steps"][1]["resolved_args"]["content"]

    loaded.clear()
    [item] = operator.call("GET", "/runs")["items"]
    assert loaded
    assert [body for body in loaded if "needle" in body] == []
    del whole["result"], whole["changes"], whole["thread"], whole["undisclosed"]
    for each in whole["steps"]:
        del each["output"], each["resolved_args"], each["items"]
    assert item == whole
