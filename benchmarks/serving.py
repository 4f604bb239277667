"""How soon many viewers see a commit, how soon `serve` answers, and what it costs when idle."""

import asyncio
import re
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, contextmanager
from datetime import datetime
from pathlib import Path

import httpx2
import psutil
from websockets.asyncio.client import connect

from benchmarks.support.figures import ms, p95, show
from tests.support.helpers import plan, step, wait_for
from tests.support.messages import KEY, Messages
from tests.support.ports import free_port
from tests.support.server import Server

VIEWERS, STEPS, IDLE_SECONDS = 200, 20, 10
# An install has its bytecode compiled.
AS_INSTALLED = {"DJANGO_SETTINGS_MODULE": "agentui.settings", "PYTHONDONTWRITEBYTECODE": None}
SIGN_IN_ALL = f"""
from django.test import Client
from runs.actions.users import save_user
from runs.audit.ledger import SYSTEM
from runs.models import Role
for number in range({VIEWERS}):
    client, user = Client(), save_user(SYSTEM, f"viewer{{number}}", Role.OPERATOR)
    client.force_login(user, "django.contrib.auth.backends.ModelBackend")
    print(client.session.session_key)
"""
SUCCEEDED = re.compile(r'id="step-(\d+)"[^>]* data-status="succeeded"')


@contextmanager
def prepared_server(**environ):
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(folder), **AS_INSTALLED, **environ)
        server.command("user", "admin", "--role", "admin")
        try:
            yield server
        finally:
            server.stop()


def commit_to_socket():
    """Each viewer is another person. The clock starts as the step's last transaction begins."""
    with prepared_server() as server:
        sessions = server.command("shell", "--verbosity", "0", "--command", SIGN_IN_ALL).stdout.split()
        api = server.start(workers=None).api()
        run = api.submit(plan(*(step(n + 1, "wait", *[n] * (n > 0), seconds=0.5) for n in range(STEPS))))
        arrivals = asyncio.run(watch_all(server, api, run, sessions))
        ends = {e["data"]["step"]: e["at"] for e in api.events(run) if e["kind"] == "step.succeeded"}
    delays = [seen[n] - datetime.fromisoformat(at).timestamp() for seen in arrivals for n, at in ends.items()]
    figure = f"median {ms(statistics.median(delays))}, p95 {ms(p95(delays))}"
    show(f"commit to socket, {VIEWERS} viewers of one run", figure, "under 100 ms (p95)", p95(delays) < 0.1)


async def watch_all(server, api, run, sessions):
    address = f"{server.url.replace('http', 'ws')}/live/plan/{run}"
    async with AsyncExitStack() as stack, asyncio.timeout(180):
        sockets = []
        for session in sessions:
            cookie = {"Cookie": f"agentui_session={session}"}
            opening = connect(address, origin=server.url, additional_headers=cookie, proxy=None)
            sockets.append(await stack.enter_async_context(opening))
            await sockets[-1].recv()
        approval = asyncio.to_thread(api.approve, run, 1)
        return (await asyncio.gather(approval, *map(watch, sockets)))[1:]


async def watch(socket):
    """When each step was first shown as succeeded."""
    seen = {}
    while len(seen) < STEPS:
        text = await socket.recv()
        seen = dict.fromkeys(map(int, SUCCEEDED.findall(text)), time.time()) | seen
    return seen


def start_and_idle(what, **environ):
    with prepared_server(**environ) as server, httpx2.Client(trust_env=False, timeout=60) as client:
        server.start("--only", "web").stop()
        server.port, began = free_port(), time.monotonic()
        server.spawn(*server.program, "serve", "--port", str(server.port))
        wait_for(lambda: answers(client, f"http://127.0.0.1:{server.port}/sign-in"), "the sign-in page")
        seconds = time.monotonic() - began
        server.until_ready()
        time.sleep(2)
        family = [psutil.Process(server.process.pid), *server.descendants()]
        before = processor_seconds(family)
        time.sleep(IDLE_SECONDS)
        share = (processor_seconds(family) - before) / IDLE_SECONDS
        megabytes = sum(process.memory_full_info().pss for process in family) / 1e6
    show(f"{what}, until the sign-in page answers", f"{seconds:.1f} s", "5 s", seconds < 5)
    show(f"{what}, idle", f"{megabytes:.0f} MB (PSS) in {len(family)} processes", "under 350 MB", megabytes < 350)
    show(f"{what}, idle", f"{share:.1%} of a core", "under 8%", share < 0.08)


def answers(client, url):
    try:
        return client.get(url).is_success
    except httpx2.ConnectError:
        return False


def processor_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def main():
    commit_to_socket()
    start_and_idle("serve with no key")
    messages = Messages()
    try:
        start_and_idle("serve with a key", ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url)
    finally:
        messages.close()
