"""The Python client and a real LangChain agent, with one real server. The manual's examples are run as they stand."""

import asyncio
import os
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import pytest

from agentui.client import NotApproved, Refusal, Refused, Run, approved_plan_async, gated, offer_tools
from tests.support.helpers import ROOT, plan, step, wait_for
from tests.support.server import Server

GATING, LANGCHAIN, PLANNING, OFFERING = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/python-client.md").read_text(), re.DOTALL
)
OVERRIDE = {"override": "It is ours"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("client"))
    try:
        server.start(workers=1)
        server.admin, server.link = server.api(), server.admin_link
        server.token = server.command("token", "admin", "--agent").stdout.strip()
        with httpx2.Client(base_url=server.url, trust_env=False, follow_redirects=True) as server.pages:
            server.pages.get(server.link)
            post(server, server.link, {})
            yield server
    finally:
        server.stop()


@pytest.fixture(autouse=True)
def only_the_server(server, monkeypatch):
    """Tracing is off, and a look-up of any other address fails the test before anything is sent."""
    for name in [name for name in os.environ if name.startswith(("LANGCHAIN_", "LANGSMITH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AGENTUI_URL", server.url)
    monkeypatch.setenv("AGENTUI_TOKEN", server.token)
    others, look_up = [], socket.getaddrinfo

    def checked(host, port, *args, **kwargs):
        if (host, port) != ("127.0.0.1", server.port):
            others.append(host)
            raise socket.gaierror("This test reaches only its own server.")
        return look_up(host, port, *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", checked)
    yield
    assert others == []


def post(server, path, form):
    answer = server.pages.post(path, data=form | {"csrfmiddlewaretoken": server.pages.cookies["agentui_csrf"]})
    assert answer.is_success, answer.text


def accept(server, name, choice="accept"):
    [value] = re.findall(rf'name="tool.{name}"\s+value="({choice}:\w+)"', server.pages.get("/tools").text)
    post(server, "/tools/offers", {f"tool.{name}": value})


class Job:
    """What the admin sees of the run that an agent in another thread starts."""

    def __init__(self, admin, before, future):
        self.admin, self.result = admin, lambda: future.result(60)
        self._check = lambda: future.done() and future.result()
        self.id = self._until(lambda: newest(admin) > before and newest(admin))

    def _until(self, condition):
        return wait_for(lambda: condition() or (self._check() and None))

    def calls(self, query=""):
        return self.admin.call("GET", f"/runs/{self.id}/calls{query}")["items"]

    def waiting(self, count=1):
        return self._until(lambda: len(calls := self.calls("?state=departed")) >= count and calls)

    def decide(self, decision="allow", call=None, **body):
        key = (call or self.waiting()[0])["key"]
        self.admin.call("POST", f"/runs/{self.id}/calls/{key}/decision", {"decision": decision} | body)

    @property
    def run(self):
        return self.admin.run(self.id)


def newest(admin):
    return max((run["id"] for run in admin.call("GET", "/runs?limit=1")["items"]), default=0)


@contextmanager
def started(server, agent, *arguments):
    before = newest(server.admin)
    with ThreadPoolExecutor(1) as pool:
        job = Job(server.admin, before, pool.submit(agent, *arguments))
        try:
            yield job
        finally:
            server.admin.request("POST", f"/runs/{job.id}/cancel", {})  # so that a failed test does not hang


def test_the_manuals_function_is_edited_then_accepted_and_then_held_to_a_plan(server, capsys):
    with started(server, exec, GATING, names := {}) as job:
        job.decide(args={"service": "web", "replicas": 6}, **OVERRIDE)
        job.result()
    assert (job.run["status"], job.calls()[0]["output"]) == ("succeeded", "web has 6 replicas")
    exec(OFFERING, names)
    accept(server, "scale")
    exec(OFFERING, names)
    assert capsys.readouterr().out == "web has 6 replicas\nscale waiting\nscale accepted\n"
    with started(server, exec, PLANNING, names) as job:
        edited = plan(step(1, "scale", service="web", replicas=8))
        server.admin.call("PUT", f"/runs/{job.id}/plan", {"version": 1, "plan": edited})
        server.admin.approve(job.id, 2)
        job.result()
    assert (job.run["outcome"], job.run["result"], job.calls()[0]["basis"]) == ("done", "web has 8 replicas", "plan")


@pytest.mark.parametrize("way", ["the manual's", "async"])
def test_a_langchain_agent_is_allowed_edited_and_refused(server, way):
    from langchain.agents import create_agent
    from langchain.tools import ToolRuntime, tool
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    from agentui.client.langchain import Approvals

    ran, told = [], []

    class ScriptedModel(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, *args, **options):
            told.append(messages[-1])
            return super()._generate(messages, *args, **options)

    @tool
    def refund(order: str, dollars: int, runtime: ToolRuntime) -> str:
        """Refund an order."""
        ran.append((order, dollars))
        return f"Refunded {order}"

    @tool
    @gated
    def look_up(order: str, runtime: ToolRuntime) -> str:
        """Find an order."""
        return f"Found {order}"

    tools = [refund, look_up]
    if offer_tools([look_up])[0]["state"] == "waiting":
        accept(server, "look_up", "read_only")
    asks = [("look_up", {"order": "A"}), *(("refund", {"order": each, "dollars": 900}) for each in "ABC")]
    script = [AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"c{i}"}]) for i, (n, a) in enumerate(asks)]
    model = ScriptedModel(messages=iter([*script, "Done"]))

    async def on_a_loop():
        async with Run("Refund them"):
            await create_agent(model, tools, middleware=[Approvals()]).ainvoke({"messages": ["Refund them"]})

    agent = (asyncio.run, on_a_loop()) if way == "async" else (exec, LANGCHAIN, {"model": model, "tools": tools})
    with started(server, *agent) as job:
        job.waiting()
        if offer_tools([refund])[0]["state"] == "waiting":
            accept(server, "refund")
        job.decide()
        job.decide(args={"order": "B", "dollars": 90})
        job.decide("deny", comment="It was never paid.")
        job.result()
    found, allowed, edited, refused = told[1:]
    assert (ran, found.content) == ([("A", 900), ("B", 90)], "Found A")
    assert allowed.content == "Refunded A\n\n[Review: admin allowed it.]"
    assert re.search(r'changed the arguments.*It ran with: {"order": "B", "dollars": 90}', edited.content)
    assert refused.content == "`refund` was not run. admin refused this call: It was never paid."
    assert (refused.status, job.run["status"]) == ("error", "succeeded")
    outputs = [("succeeded", "Found A"), ("succeeded", "Refunded A"), ("succeeded", "Refunded B"), ("denied", None)]
    assert [(call["state"], call["output"]) for call in job.calls()] == outputs
    assert len(LANGCHAIN.replace("\n\n", "\n").splitlines()) == 5


def test_a_method_is_refused_edited_in_vain_and_then_fails_its_run(server):
    class Files:
        @gated
        def delete(self, path: Path, days: int = 0):
            raise PermissionError(f"{path.name} is locked")

    got = []

    def agent():
        with Run("Tidy up"):
            got.extend(Files().delete(Path("a")) for _ in range(2))
            with pytest.raises(Refused, match="admin refused"):
                gated(lambda: None, name="purge", raises=True)()
            Files().delete(Path("a"))

    with started(server, agent) as job:
        job.decide("deny")
        job.decide(args={"path": "a", "days": "many"}, **OVERRIDE)
        job.decide("deny")
        job.decide(args={"path": "old/b"}, **OVERRIDE)
        with pytest.raises(PermissionError, match="b is locked"):
            job.result()
    assert ([type(each) for each in got], got[0]) == ([Refusal] * 2, "`delete` was not run. admin refused this call.")
    assert "`days`: Input should be a valid integer" in got[1]
    assert [call["error"] for call in job.calls()] == [None, got[1], None, "PermissionError: b is locked"]
    assert (job.run["status"], job.run["error"]) == ("failed", "PermissionError: b is locked")


def test_async_calls_wait_with_no_thread_each_and_leave_the_loop_free(server):
    @gated
    async def double(number: int) -> int:
        return 2 * number

    may_go_on, loop_was_free = threading.Event(), threading.Event()

    async def agent():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        async with Run("Many at once"):
            calls = asyncio.gather(*map(double, range(8)))
            await asyncio.to_thread(lambda: None)
            while not may_go_on.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            await asyncio.to_thread(loop_was_free.set)
            return await calls

    with started(server, asyncio.run, agent()) as job:
        try:
            waiting = job.waiting(8)
        finally:
            may_go_on.set()
        wait_for(loop_was_free.is_set, "the only thread to be free", seconds=20)
        for call in waiting:
            job.decide(call=call, **OVERRIDE)
        assert job.result() == [0, 2, 4, 6, 8, 10, 12, 14]


def test_a_call_or_a_plan_on_which_nobody_decides_in_time_is_not_carried_out(server):
    with Run("Impatient", timeout=0.1) as run:
        assert gated(pytest.fail, name="fail")("It ran.") == "`fail` was not run. Nobody decided on it in time."
        assert server.admin.call("GET", f"/runs/{run.id}/calls")["items"][0]["basis"] == "agent"
    with pytest.raises(NotApproved, match="in time") as raised, Run("Impatient", [{"tool": "list_files"}], timeout=0):
        pytest.fail("It was entered.")
    assert server.admin.run(raised.value.run)["status"] == "failed"


def test_a_call_that_is_cancelled_while_it_waits_is_withdrawn(server):
    may_cancel = threading.Event()

    async def agent():
        async with Run("Cancelled"):
            call = asyncio.create_task(gated(asyncio.sleep)(0))
            await asyncio.to_thread(may_cancel.wait, 60)
            call.cancel()
            await asyncio.wait([call])

    with started(server, asyncio.run, agent()) as job:
        job.waiting()
        may_cancel.set()
        job.result()
    assert [(call["state"], call["basis"]) for call in job.calls()] == [("denied", "agent")]


def test_a_rejected_plan_comes_with_the_reviewers_comment(server):
    with started(server, asyncio.run, approved_plan_async("List them", [{"tool": "list_files"}])) as job:
        server.admin.call("POST", f"/runs/{job.id}/reject", {"version": 1, "comment": "Not today"})
        with pytest.raises(NotApproved, match=r"\(rejected\). admin: Not today"):
            job.result()


def test_a_result_of_any_size_or_depth_is_returned_whole_and_recorded_in_part(server):
    deep = []
    for _ in range(100):
        deep = [deep]
    results = {"long": "x" * 9_000_000, "deep": deep, "odd": "a\udcff\0"}

    @gated
    def fetch(name: str):
        return results[name]

    offer_tools([fetch])
    accept(server, "fetch", "read_only")
    with Run("Fetch") as run:
        assert [fetch(name) is results[name] for name in results] == [True] * 3
    long, text, odd = (call["output"] for call in server.admin.call("GET", f"/runs/{run.id}/calls")["items"])
    assert (long.endswith("x… (cut from 9,000,000 characters)"), text) == (True, "[" * 101 + "]" * 101)
    assert "a" in odd


def test_a_waiting_call_outlasts_a_restart_and_accepted_tools_a_restore(server, tmp_path):
    @gated
    def ping(host: str):
        return "pong"

    def agent():
        with Run("Ping it"):
            return gated(lambda: "sent", name="page")(), ping("web")

    offer_tools([ping])
    accept(server, "ping", "read_only")
    server.command("backup", str(tmp_path / "backup"))
    with started(server, agent) as job:
        job.waiting()
        server.stop()
        server.start(workers=1)
        job.decide(**OVERRIDE)
        assert job.result() == ("sent", "pong")
    [(number,)] = server.rows("SELECT id FROM runs_outsidetool WHERE name = 'ping'")
    post(server, f"/tools/accepted/{number}/remove", {})
    server.stop()
    assert "The tool ping of" in server.command("restore", str(tmp_path / "backup"), "--replace").stdout
    server.start(workers=1)
    with Run("Ping it again", timeout=0):
        assert (ping("web"), "must be text" in ping(1)) == ("pong", True)
