"""On macOS, a forked process that asks the system for its proxies can crash. No worker may ask."""

import os
import subprocess
import sys

import pytest

from tests.support.helpers import ROOT, plan, step
from tests.support.messages import KEY

# Python's own code for macOS, with only the system's library replaced, by one that notes who calls it.
AS_ON_MACOS = """
import os, sys, types, http.client, ssl, tempfile

forks = []
os.register_at_fork(after_in_child=lambda: forks.append(1))

def noting(answer):
    def ask():
        with open(os.environ["ASKED"], "a") as file:
            print("after a fork" if forks else "safely", file=file)
        return answer
    return ask

sys.modules["_scproxy"] = types.SimpleNamespace(
    _get_proxies=noting({"https": os.environ["SYSTEM_HAS"]} if "SYSTEM_HAS" in os.environ else {}),
    _get_proxy_settings=noting({"exclude_simple": False, "exceptions": []}),
)
real, sys.platform = sys.platform, "darwin"
import urllib.request
sys.platform = real
"""


@pytest.fixture
def macos(tmp_path, monkeypatch):
    """Processes that start from now on look for proxies as on macOS. Returns how they have asked the system."""
    (tmp_path / "sitecustomize.py").write_text(AS_ON_MACOS)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("ASKED", str(tmp_path / "asked"))
    return lambda: set((tmp_path / "asked").read_text().splitlines())


def test_no_worker_asks_the_system_for_proxies_after_a_fork(macos, new_server, messages):
    messages.will(plan(step(1, "agent", goal="Answer")), "Done")
    api = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start().api()
    run = api.submit()
    api.until(run, "review")
    api.approve(run, 1)
    api.until(run, "succeeded")
    assert macos() == {"safely"}


def test_every_kind_of_client_still_finds_the_systems_proxy_after_a_fork(macos, monkeypatch):
    monkeypatch.setenv("SYSTEM_HAS", "http://127.0.0.1:3128")
    program = """
import os, httpx2, requests
from runs.engine.proxies import copy_proxies_to_environment
copy_proxies_to_environment()
if os.fork():
    os.wait()
else:
    httpx2.Client(), httpx2.AsyncClient()
    print(requests.utils.get_environ_proxies("https://hooks.example/")["https"])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert (done.stdout.strip(), macos()) == ("http://127.0.0.1:3128", {"safely"})
