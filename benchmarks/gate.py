"""What the gate costs an outside agent, and what its waiting calls cost everyone else."""

import json
import statistics
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import httpx2

from benchmarks.support.figures import ms, show, timed
from benchmarks.support.site import serving
from tests.support.grants import command
from tests.support.helpers import ROOT, plan, step, wait_for
from tests.support.outside import write_policy

CALLS, WAITING, PAGE_LOADS = 1_010, 200, 30


class Agent:
    """It keeps its connection, as an agent's own client would."""

    def __init__(self, site):
        self.token, self._keys = site.server.command("token", "admin", "--agent").stdout.strip(), count(1)
        self._client = httpx2.Client(
            base_url=f"{site.server.url}/api/v1",
            headers={"Authorization": f"Bearer {self.token}"},
            trust_env=False,
            timeout=360,
            limits=httpx2.Limits(max_connections=None),
        )

    def close(self):
        self._client.close()

    def post(self, path, **body):
        return self._client.post(path, json=body).raise_for_status().json()

    def begin(self, steps=()):
        return self.post("/runs", task="A task", external=True, plan=plan(*steps) if steps else None)["id"]

    def ask(self, run, tool, **args):
        key = f"k{next(self._keys)}"
        return key, self.post(f"/runs/{run}/calls", key=key, tool=tool, args=args)["decision"]

    def wait(self, run, key):
        return self._client.get(f"/runs/{run}/calls/{key}?wait=300").json()["decision"]

    def make(self, run, tool, **args):
        """Ask and report. Returns the seconds until it was allowed."""
        (key, decision), seconds = timed(self.ask, run, tool, **args)
        assert decision == "allow"
        self.post(f"/runs/{run}/calls/{key}/result", output="ok")
        return seconds


def allowed_calls(site, agent):
    run = agent.begin()
    for _ in range(CALLS - 20):
        agent.make(run, "status", service="web")
    young = agent.begin()
    pairs = [[agent.make(each, "status", service="web") for each in (young, run)] for _ in range(20)]
    early, late = map(statistics.median, zip(*pairs, strict=True))
    show("a read that the policy allows", f"median {ms(early)}", "25 ms", early < 0.025)
    figure = f"{ms(late)} against {ms(early)}, {late / early:.2f} x"
    show("the calls around the 1,000th against those around the 10th", figure, "2 x", late < 2 * early)
    times = []
    for _ in range(3):
        run = agent.begin([step(n, "scale", service="web", replicas=n) for n in range(1, 21)])
        site.api.approve(run, 1)
        times += [agent.make(run, "scale", service="web", replicas=n) for n in range(1, 21)]
    planned = statistics.median(times)
    show("a step of an approved plan of 20", f"median {ms(planned)}", "25 ms", planned < 0.025)


def granted_calls(site, agent):
    """Commands, each of which is parsed and held against the last of ten grants."""
    old, young = agent.begin(), agent.begin()
    for run in (old, young):
        for program in (*(f"tool{n}" for n in range(9)), "pytest"):
            site.api.call("POST", "/grants", {"run": run, "tool": "Bash", "args": {"command": command(f"{program} *")}})
    for n in range(CALLS - 20):
        agent.make(old, "Bash", command=f"pytest -q tests/test_{n}.py")
    pairs = [[agent.make(run, "Bash", command=f"pytest -k case{n}") for run in (young, old)] for n in range(20)]
    early, late = map(statistics.median, zip(*pairs, strict=True))
    show("a command that a grant allows", f"median {ms(early)}", "25 ms", early < 0.025)
    show("the same, around the 1,000th call", f"{ms(late)}, {late / early:.2f} x", "2 x", late < 2 * early)


def through_the_hook(site, agent):
    """From the start of the command that `agentui hook --install` writes, to its end."""
    folder = site.server.folder / "shop"
    folder.mkdir()
    hook = [sys.executable, "-IS", ROOT / "agentui/hook/__main__.py", "--url", site.server.url]
    environ = {"AGENTUI_TOKEN": agent.token, "HOME": str(site.server.folder), "PATH": "/usr/bin:/bin"}
    event = {"hook_event_name": "PreToolUse", "session_id": "one", "cwd": str(folder), "tool_name": "Read"}

    def read(number):
        call = event | {"tool_input": {"file_path": str(folder / "a.txt")}, "tool_use_id": f"call{number}"}
        done, seconds = timed(subprocess.run, hook, input=json.dumps(call).encode(), env=environ, capture_output=True)
        assert json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"] == "allow", done
        return seconds

    median = statistics.median([read(number) for number in range(41)][1:])
    show("a read through Claude Code's hook", f"median {ms(median)}", "300 ms", median < 0.3)


def pages_beside_waiting_calls(site, agent):
    """The same calls are pending both times, so the pages are the same. Only the open requests differ."""
    runs = [agent.begin() for _ in range(WAITING // 10)]
    calls = [(run, agent.ask(run, "announce", text=str(n))[0]) for run in runs for n in range(10)]
    pages = {"the inbox": "/", "Runs": "/runs", "a run with 10 of them": f"/runs/{runs[0]}"}

    def load():
        return {n: statistics.median(timed(site.page, p)[1] for _ in range(PAGE_LOADS)) for n, p in pages.items()}

    load()
    alone, web = load(), site.server.leader("web")
    threads = web.num_threads()
    with ThreadPoolExecutor(WAITING) as pool:
        waiting = [pool.submit(agent.wait, *call) for call in calls]
        wait_for(lambda: len(web.net_connections()) > WAITING, "the requests to arrive")
        wait_for(lambda: web.num_threads() < threads + 5, "their threads to end")
        beside = load()
        show(f"the web process's threads, with {WAITING} waiting and without", f"{web.num_threads()} and {threads}")
        delays = []
        for (run, key), answer in list(zip(calls, waiting, strict=True))[:20]:
            site.api.call("POST", f"/runs/{run}/calls/{key}/decision", {"decision": "allow"})
            delays.append(timed(answer.result)[1])
        for run in runs:
            site.api.call("POST", f"/runs/{run}/cancel")
    for name in pages:
        figure = f"{ms(beside[name])} against {ms(alone[name])}, {beside[name] / alone[name]:.2f} x"
        show(f"{name}, while {WAITING} requests wait", figure, "1.2 x", beside[name] < 1.2 * alone[name])
    show("from a decision's answer to the waiting agent's", f"median {ms(statistics.median(delays))}")


def main():
    with serving() as site, closing(Agent(site)) as agent:
        write_policy(site.server.policy)
        allowed_calls(site, agent)
        pages_beside_waiting_calls(site, agent)
        write_policy(site.server.policy, allow='["claude-code"]')
        through_the_hook(site, agent)
        granted_calls(site, agent)
