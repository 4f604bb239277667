"""The client's low level on both wires, against a scripted site on loopback."""

import asyncio
import json
import subprocess
import sys
import time
from contextlib import closing

import pytest

from agentui.client import AgentuiError, Run, Unreachable, connection, gated
from agentui.client import run as run_module
from agentui.client.connection import Api
from agentui.client.loop_wire import LoopWire
from agentui.client.wire import Wire, complete
from tests.support.helpers import ROOT
from tests.support.site import HANG_UP, Page, Site, moved, tls_for_localhost

RUN = {"id": 1, "status": "running", "steps": [], "findings": [], "project": "default"}
ALLOW, PENDING = (Page({"decision": each, "args": {}, "message": ""}) for each in ("allow", "pending"))


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(connection, "_RETRY_SECONDS", 0.01)
    with closing(Site()) as site:
        monkeypatch.setenv("AGENTUI_URL", site.url)
        monkeypatch.setenv("AGENTUI_TOKEN", "a-token")
        yield site


@pytest.fixture(params=[(Wire(), complete), (LoopWire(), asyncio.run)], ids=["blocking", "asyncio"])
def call(request):
    wire, finish = request.param
    return lambda name, *args, **settings: finish(getattr(Api(wire, **settings), name)(*args))


def test_the_low_level_loads_only_the_standard_library_and_the_rest_no_django():
    program = """
import sys
before = set(sys.modules)
def loaded(): return {name.partition(".")[0] for name in set(sys.modules) - before}
import agentui.client.connection
print(sorted(loaded() - (sys.stdlib_module_names - {"asyncio"})))
from agentui.client import *
print(sorted(loaded() & {"django", "runs", "langchain_core"}))
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True, check=True)
    assert done.stdout == "['agentui']\n[]\n"


def test_neither_a_redirect_nor_a_proxy_gets_the_token(site, call, monkeypatch):
    with closing(Site()) as other:
        for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
            monkeypatch.setenv(name, other.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        site.pages["/api/v1/runs/1"] = moved(f"{other.url}/api/v1/runs/1", 307)
        with pytest.raises(AgentuiError, match="redirects"):
            call("run", 1)
        assert ([each.headers["Authorization"] for each in site.requests], other.requests) == (["Bearer a-token"], [])


def test_another_host_is_reached_through_the_proxy(site, call, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://ann:pw@{site.host}")
    monkeypatch.setenv("no_proxy", "localhost")
    site.pages["http://agentui.invalid/api/v1/runs/1"] = Page(RUN)
    assert call("run", 1, url="http://agentui.invalid") == RUN
    assert site.requests[0].headers["Proxy-Authorization"] == "Basic YW5uOnB3"


def test_https_needs_a_certificate_that_is_trusted(call, tmp_path, monkeypatch):
    (tls, pem), long = tls_for_localhost(tmp_path), RUN | {"task": "x" * 300_000}
    (tmp_path / "trusted.pem").write_bytes(pem)
    with closing(Site(tls)) as site:
        site.pages["/api/v1/runs/1"], settings = Page(long), {"url": f"https://localhost:{site.port}", "token": "a"}
        with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
            call("run", 1, **settings)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "trusted.pem"))
        assert (call("run", 1, **settings), len(site.requests)) == (long, 1)


def test_a_submission_is_repeated_with_its_key_until_the_server_is_back(site, call):
    cut_off = Page("{", headers={"Content-Length": "99"})
    site.pages["/api/v1/runs"], told = [HANG_UP, Page("Bad gateway", 502), cut_off, Page(RUN, 201)], []
    assert call("submit", "A task", first_patience=30, notify=told.append) == RUN
    assert (len(site.requests), len({each.headers["Idempotency-Key"] for each in site.requests})) == (4, 1)
    assert (told[0].startswith("Lost the server"), told[1:]) == (True, ["The server is back."])


@pytest.mark.parametrize(
    ("page", "words"),
    [
        (Page("<html>Sign in</html>"), "does not answer as agentui does"),
        (Page({"decision": "allow"}), "does not answer as agentui does"),
        (Page({"code": "unauthorized"}, 401), "does not know AGENTUI_TOKEN"),
        (Page({"code": "too_many_calls", "message": "Too many."}, 429), "The server refused: Too many."),
        (HANG_UP, "No server answers"),
    ],
)
def test_anything_but_the_gates_answer_is_an_error(site, call, page, words):
    site.pages["/api/v1/runs/1/calls"] = page
    with pytest.raises(AgentuiError, match=words):
        call("decide", 1, "k", "scale", {})


def test_at_the_deadline_a_call_is_still_pending_and_a_lost_server_is_given_up(site, call):
    site.pages |= {"/api/v1/runs/1/calls": PENDING, "/api/v1/runs/1/calls/k?wait=0.00": [PENDING, HANG_UP]}
    assert not call("decide", 1, "k", "scale", {}, deadline=time.monotonic()).is_allowed
    with pytest.raises(Unreachable, match="Gave up"):
        call("decide", 1, "k", "scale", {}, deadline=time.monotonic())


@pytest.mark.parametrize("fault", [HANG_UP, Page({"code": "disk_full", "message": "No room."}, 507)])
def test_a_result_that_cannot_be_reported_is_returned_and_sent_before_the_next_call(site, monkeypatch, fault):
    monkeypatch.setattr("agentui.client.calls.new_key", iter("ab").__next__)
    monkeypatch.setattr(run_module, "_SECONDS_TO_REPORT", 0)
    calls, ran, told = "/api/v1/runs/1/calls", [], []
    site.pages |= {"/api/v1/runs": Page(RUN, 201), calls: ALLOW, f"{calls}/a/result": [fault, ALLOW]}
    site.pages |= {f"{calls}/b/result": HANG_UP}

    @gated
    def count():
        ran.append(len(ran) + 1)
        return ran[-1]

    with Run("A task", notify=told.append, patience=0):
        assert (count(), count(), ran) == (1, 2, [1, 2])
    sent = [(each.path.removeprefix(calls), json.loads(each.body).get("output")) for each in site.requests[2:]]
    assert sent[:5] == [("", None), ("/a/result", 1), ("/a/result", 1), ("", None), ("/b/result", 2)]
    assert "could not be finished" in told[-1]


def test_a_function_does_not_run_without_a_run_or_a_server(site):
    site.pages |= {"/api/v1/runs": Page(RUN, 201), "/api/v1/runs/1/calls": HANG_UP}
    function = gated(lambda: pytest.fail("It ran."), name="never")
    with pytest.raises(AgentuiError, match="outside a run"):
        function()
    with pytest.raises(Unreachable), Run("A task", patience=0):
        function()
