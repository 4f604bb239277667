"""One event loop serves all of a worker's runs, so work whose cost grows with its input is done beside it."""

import threading

import pytest

from runs.engine.planners import model
from runs.engine.tools import synthesize, tree_search
from runs.worker import attempt, context
from tests.support.helpers import plan, step
from tests.support.messages import use


@pytest.fixture
def threads(monkeypatch):
    """The names of the threads on which each slow function has run."""
    seen = {}

    def watch(module, name):
        real, seen[module, name] = getattr(module, name), set()

        def watched(*args, **options):
            seen[module, name].add(threading.current_thread().name.partition("_")[0])
            return real(*args, **options)

        monkeypatch.setattr(module, name, watched)

    for module, name in [
        *((model, "read_plan"), (model, "check_plan"), (synthesize, "breaches"), (tree_search, "prepared")),
        *((attempt, "bounded"), (context, "bounded")),
    ]:
        watch(module, name)
    return seen


def test_plans_schemas_and_outputs_are_not_checked_on_the_event_loop(operator, claude, threads):
    steps = [
        step(1, "agent", goal="Look"),
        step(2, "synthesize", 1, schema={"type": "array"}),
        step(3, "tree_search", 2, problem={"kind": "game24", "numbers": [4, 6, 1, 1]}),
    ]
    claude.will(plan(*steps), use(("read_file", {"path": "README.md"})), "Seen.", "[]")
    assert operator.approve(operator.submit())["status"] == "succeeded"
    assert threads == {function: {"blocking"} for function in threads}
