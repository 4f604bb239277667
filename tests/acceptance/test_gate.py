"""The gate in a real server: callers that meet, requests that wait, and a kill."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from tests.support.helpers import plan, step, wait_for
from tests.support.outside import write_policy
from tests.support.server import Api, wait_until_gone

WEB = {"service": "web", "replicas": 6}
PLAN = plan(step(1, "scale", **WEB))


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, shared_server):
    url = request.getfixturevalue("postgres").url if request.param == "postgres" else None
    server = shared_server(workers=2, DATABASE_URL=url)
    write_policy(server.policy)
    yield server
    server.stop()
    assert "Traceback" not in server.log


@pytest.fixture(scope="module")
def admin(server):
    return server.api()


@pytest.fixture(scope="module")
def agent(server):
    return Api(server, server.command("token", "admin", "--agent").stdout.strip())


def begin(agent, approver=None):
    run = agent.call("POST", "/runs", {"task": "A task", "external": True, "plan": PLAN})["id"]
    if approver:
        approver.approve(run, 1)
    return run


def ask(agent, run, key, args=WEB):
    return agent.call("POST", f"/runs/{run}/calls", {"key": key, "tool": "scale", "args": args})["decision"]


def wait(agent, run, key, seconds=50):
    return agent.call("GET", f"/runs/{run}/calls/{key}?wait={seconds}")["decision"]


def together(function, *arguments):
    line = threading.Barrier(len(arguments))

    def call(argument):
        line.wait(60)
        return function(argument)

    with ThreadPoolExecutor(len(arguments)) as pool:
        return list(pool.map(call, arguments))


def test_promise_11_of_callers_at_once_only_one_gets_the_step(agent, admin):
    for _ in range(4):
        run = begin(agent, admin)
        assert sorted(together(lambda key, run=run: ask(agent, run, key), *"abcdef")) == ["allow", *["pending"] * 5]


def test_one_key_at_once_is_one_call(agent, admin):
    run = begin(agent, admin)
    assert together(lambda key: ask(agent, run, key), *"aaaa") == ["allow"] * 4
    assert agent.kinds(run).count("outside.allowed") == 1


def test_of_two_decisions_at_once_one_counts(agent, admin):
    run = begin(agent, admin)
    ask(agent, run, "a", WEB | {"replicas": 7})
    path = f"/runs/{run}/calls/a/decision"
    answers = together(lambda decision: admin.request("POST", path, {"decision": decision}), "allow", "deny")
    assert sorted(answer.status_code for answer in answers) == [200, 409]
    assert wait(agent, run, "a") == ("allow" if answers[0].is_success else "deny")


def test_waiting_requests_hold_no_thread_and_end_with_whatever_decides_them(server, agent, admin):
    run, keys, web = begin(agent), [f"k{n}" for n in range(40)], server.leader("web")
    for more, key in enumerate(keys):  # only the first is the plan's step
        ask(agent, run, key, WEB | {"replicas": 6 + more})
    assert wait(agent, run, "k0", seconds=0.05) == "pending"
    threads = web.num_threads()
    with ThreadPoolExecutor(len(keys)) as pool:
        waiting = [pool.submit(wait, agent, run, key) for key in keys]
        wait_for(lambda: len(web.net_connections()) > len(keys), "all the requests to arrive")
        wait_for(lambda: web.num_threads() < threads + 10, "their threads to end")
        admin.approve(run, 1)
        assert waiting[0].result() == "allow"
        admin.call("POST", f"/runs/{run}/calls/k1/decision", {"decision": "allow"})
        assert waiting[1].result() == "allow"
        assert not any(each.done() for each in waiting[2:])
        admin.call("POST", f"/runs/{run}/cancel")
        assert {each.result() for each in waiting[2:]} == {"deny"}


def test_promise_11_a_kill_loses_no_waiting_call_and_frees_no_used_step(server, agent, admin):
    run = begin(agent, admin)
    assert [ask(agent, run, "used"), ask(agent, run, "waits")] == ["allow", "pending"]
    family = server.descendants()
    for process in (server.process, *family):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    server.process.wait()
    wait_until_gone(*family)
    server.start()
    assert [ask(agent, run, key) for key in ("used", "waits", "again")] == ["allow", "pending", "pending"]
    admin.call("POST", f"/runs/{run}/calls/waits/decision", {"decision": "allow"})
    assert wait(agent, run, "waits") == "allow"
    assert "Verified" in server.command("verify").stdout
