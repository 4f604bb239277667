import os
from dataclasses import replace

import pytest

from agentui.config import read_config
from runs.audit.verify import verify_chain
from runs.engine.llm import waiting
from runs.models import Chain
from runs.worker import model_calls
from tests.support.helpers import step
from tests.support.tools import Hold, calls


@pytest.fixture(autouse=True)
def _test_tools_and_no_pauses(settings, monkeypatch):
    settings.AGENTUI_EXTRA_TOOLS = [*settings.AGENTUI_EXTRA_TOOLS, "tests.support.tools.Odd"]
    monkeypatch.setattr(model_calls, "_FIRST_PAUSE", 0)
    monkeypatch.setattr(waiting, "_FIRST_PAUSE", 0.01)


@pytest.fixture
def policy(home):
    """Writes a policy that allows every tool, with these keys before and after `[tools]`."""

    def write(top="", tools=""):
        home.policy.write_text(f'{top}\n[tools]\nallow = ["*"]\n{tools}\n')

    return write


@pytest.fixture
def start_with(home, settings, messages, monkeypatch):
    """As if the server had been started with these variables. The scripted server is the default address."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)

    def start(**variables):
        for name, value in ({"ANTHROPIC_BASE_URL": messages.url} | variables).items():
            monkeypatch.setenv(name, str(value))
        settings.AGENTUI = replace(read_config(), data=home.data, workspace=home.workspace, policy=home.policy)
        model_calls._claude.cache_clear()

    yield start
    model_calls._claude.cache_clear()


@pytest.fixture
def no_replans(probe, policy):
    """For tests of a step's failure, which then ends the run."""
    policy("max_replans = 0")


class Probe:
    """Makes steps for the test tools, which share one tally and one gate."""

    def __init__(self, folder):
        self.tally, self.gate = folder / "tally", folder / "gate"

    def step(self, id, tool, *depends_on, held=False, **args):
        gate = {"gate": str(self.gate)} if held else {}
        return step(id, tool, *depends_on, **{"tally": str(self.tally), "note": str(id)} | gate | args)

    def unmet(self, id, tool, *depends_on, **args):
        """A step that runs, and then fails its `expect`."""
        return self.step(id, tool, *depends_on, **args) | {"expect": {"contains": "never"}}

    @property
    def calls(self):
        return calls(self.tally)


@pytest.fixture
def probe(policy, tmp_path):
    policy()
    return Probe(tmp_path)


@pytest.fixture
def meanwhile(monkeypatch):
    """Has something happen while the step whose note is "meanwhile" runs."""

    def arrange(happen):
        real = Hold.run

        async def run(self, args, context):
            if args.note == "meanwhile":
                happen()
            return await real(self, args, context)

        monkeypatch.setattr(Hold, "run", run)

    return arrange


@pytest.fixture
def sound_record(home):
    """Whatever the test has done, every chain verifies afterwards."""
    yield
    assert [verify_chain(chain) for chain in Chain.objects.all()] == [None] * Chain.objects.count()
