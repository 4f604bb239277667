import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.helpers import ALL_TOOLS, ROOT, plan, wait_for
from tests.support.server import wait_until_gone


@pytest.fixture
def busy(new_server, gate):
    """A server with a side effect and a read under way, and a step that follows the side effect."""
    server = new_server(AGENTUI_LEASE_SECONDS=3).start()
    server.policy.write_text(ALL_TOOLS)
    api = server.api()
    run = api.start(plan(gate.step(1, "count"), gate.step(2, "hold"), gate.step(3, "count", 1, held=False)))
    gate.until_called(1)
    gate.until_called(2)
    return server, api, run


def ctrl_c(server):
    server.interrupt()


def sigterm_to_every_process(server):
    for process in (*server.descendants(), server.process):
        process.terminate()


def sigterm_and_a_dying_sentinel(server):
    sentinel = server.leader("cluster")
    server.process.terminate()
    wait_for(lambda: "Stopping" in server.log)
    sentinel.kill()


@pytest.mark.parametrize("stop", [ctrl_c, sigterm_and_a_dying_sentinel, sigterm_to_every_process])
def test_a_stop_ends_every_process_but_lets_a_side_effect_finish(busy, gate, stop):
    server, api, run = busy
    family, idle = server.descendants(), [server.leader(role) for role in ("web", "reaper")]
    stop(server)
    wait_until_gone(*idle)
    wait_for(lambda: server.rows("SELECT 1 FROM runs_event WHERE kind = 'step.interrupted'"), "the read to stop")
    assert server.process.poll() is None
    gate.open()
    assert server.process.wait(60) == 0
    wait_until_gone(*family)
    assert "Traceback" not in server.log
    assert gate.calls(3) == 0

    server.start()
    api.until(run, "succeeded")
    assert [gate.calls(1), gate.calls(2), gate.calls(3)] == [1, 2, 1]


def test_a_second_ctrl_c_does_not_wait_and_says_what_that_means(busy):
    server, _, _ = busy
    family = server.descendants()
    server.interrupt()
    wait_for(lambda: "Stopping" in server.log)
    server.interrupt()
    server.process.wait(60)
    wait_until_gone(*family)
    assert "unknown" in server.log


def test_a_killed_supervisor_leaves_no_orphan_and_frees_its_port(busy, gate):
    server, api, run = busy
    family = server.descendants()
    server.process.kill()
    server.process.wait()
    wait_until_gone(*family)
    server.start()
    gate.until_called(2, times=2)
    gate.open()
    assert [step["status"] for step in api.until(run, "waiting")["steps"]] == ["unknown", "succeeded", "pending"]
    assert gate.calls(1) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a stopped process that its parent has ended")
def test_a_stopped_child_does_not_outlive_a_killed_supervisor(new_server):
    server = new_server().start("--only", "web")
    web = server.leader("web")
    web.suspend()
    try:
        wait_for(lambda: web.status() == psutil.STATUS_STOPPED)
        server.process.kill()
        server.process.wait()
        wait_until_gone(web)
    finally:
        with suppress(psutil.NoSuchProcess):
            web.kill()


def test_a_hangup_stops_the_server_except_under_nohup(new_server):
    server = new_server().start("--only", "web")
    server.process.send_signal(signal.SIGHUP)
    assert server.process.wait(60) == 0

    server.launch("nohup", sys.executable, ROOT / "manage.py", "serve", "--port", "0", "--only", "web")
    server.process.send_signal(signal.SIGHUP)
    assert server.api().call("GET", "/runs")["count"] == 0
    assert "Stopping" not in server.log


def test_ctrl_c_on_make_run_stops_every_process(new_server):
    server, venv = new_server(MAKEFLAGS=None), Path(sys.prefix)
    as_it_is = [f"VENV={venv}", f"--old-file={venv}/.installed"]
    server.launch("make", "-C", ROOT, "run", *as_it_is, "ARGS=--port 0 --workers 1")
    family = server.descendants()
    server.interrupt()
    server.process.wait(60)
    wait_until_gone(*family)
    assert "Traceback" not in server.log
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", server.port))
