from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.helpers import ALL_TOOLS, step, wait_for
from tests.support.messages import Messages
from tests.support.postgres import Postgres
from tests.support.redis import Redis
from tests.support.server import Server
from tests.support.tools import calls


@dataclass
class Gate:
    """Steps that stay in mid-call until the gate is opened."""

    folder: Path

    def step(self, id, tool, *depends_on, held=True):
        gate = {"gate": str(self.folder / "gate")} if held else {}
        return step(id, tool, *depends_on, tally=str(self.folder / "tally"), note=f"step {id}", **gate)

    def failing(self, id, *depends_on):
        return self.step(id, "hold", *depends_on, held=False) | {"expect": {"contains": "what never comes"}}

    def calls(self, id):
        return calls(self.folder / "tally").count(f"step {id}")

    def until_called(self, id, times=1):
        wait_for(lambda: self.calls(id) >= times, f"call {times} of step {id}")

    def open(self):
        (self.folder / "gate").touch()


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """Starts servers that allow every tool and last for the whole file."""
    servers = []

    def start(workers, *flags, **environ):
        servers.append(server := Server(tmp_path_factory.mktemp("server"), **environ))
        server.start(*flags, workers=workers).policy.write_text(ALL_TOOLS)
        return server

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def postgres():
    postgres = Postgres()
    try:
        yield postgres.start()
    finally:
        postgres.remove()


@pytest.fixture(scope="module")
def redis():
    redis = Redis()
    try:
        yield redis.start()
    finally:
        redis.stop()


@pytest.fixture(scope="module")
def model():
    messages = Messages()
    yield messages
    messages.close()
