"""A stand-in for the people: it keeps runs going, and answers their questions truthfully."""

import random
import threading
from contextlib import suppress
from functools import partial

import httpx2
import psutil

from tests.acceptance.crash.changes import ManyFiles
from tests.acceptance.crash.tools import calls_begun
from tests.support.helpers import plan, step
from tests.support.server import is_alive
from tests.support.tools import calls

TEST_TOOLS = ("look", "ponder", "send")  # all others change files
IN_PREVIEW = "previewed"  # ends the note of a call that a preview makes
# How each run is to end. Those with None have no preview.
_FATES = [None] * 4 + ["succeeded"] * 4 + ["rejected", "cancelled"]


def _paced(chance, name, folder, id, tool, *depends_on, **args):
    seconds, note = round(chance.uniform(0.05, 0.6), 2), f"{name}.{id}" + f".{IN_PREVIEW}" * (tool == "ponder")
    return step(id, tool, *depends_on, folder=str(folder), note=note, seconds=seconds, **args)


def _loop_of_sends(chance, name, folder, id, *depends_on, **args):
    notes = [f"{name}.{id}.{item}" for item in range(chance.randint(2, 10))]
    sending = step(id, "send", *depends_on, folder=str(folder), note="${item}", seconds=0.1, **args)
    return sending | {"for_each": notes}


def calls_of(step):
    """A loop's items, each in the shape of a step. For any other step, the step itself."""
    if step["for_each"] is None:
        return [step]
    return [step | item | {"args": item["resolved_args"]} for item in step["items"] or ()]


def previewed_plan(chance, name, folder, files, fate):
    """A change to many files between two reads and, unless the run is to be stopped, a side effect after them."""
    paced = partial(_paced, chance, name, folder)
    last = [paced(7, "send", 6)] if fate == "succeeded" else []
    return plan(paced(1, "ponder"), *files.steps(1), paced(6, "ponder", 3, 4, 5), *last)


def random_plan(chance, name, folder):
    """A read, two appends to one file, a loop, and a random graph of reads and side effects. Some of them ask first."""
    paced = partial(_paced, chance, name, folder)

    def append(id, *depends_on):
        return step(id, "write_file", *depends_on, path=f"reports/{name}.md", content=f"{name}.{id}\n", mode="append")

    steps = [paced(1, "look"), append(2, 1)]
    for id in range(3, chance.randint(6, 9)):
        tool, args = chance.choice([("look", {}), ("send", {}), ("send", {}), ("send", {"quote": "${steps.1}"})])
        steps.append(paced(id, tool, *chance.sample(range(1, id), chance.randint(1, 2)), **args))
    quote = chance.choice([{}, {"quote": "${steps.1}"}])
    steps.append(_loop_of_sends(chance, name, folder, len(steps) + 1, chance.randint(1, len(steps)), **quote))
    return plan(*steps, append(len(steps) + 1, 2, len(steps)))


class Operator(threading.Thread):
    def __init__(self, server, api, seed, runs_at_once):
        super().__init__(daemon=True)
        self.live, self.finished = set(), {}
        self.changes, self.fates = {}, {}  # of the previewed runs, by their tasks
        self.is_submitting, self.is_dismissed, self.error = True, threading.Event(), None
        self.may_settle = True
        self._server, self._api, self._seed, self._runs_at_once = server, api, seed, runs_at_once
        self._submitted, self._succeeded = 0, {}

    def times_done(self, step):
        """What the world outside says, whatever the record does."""
        if step["tool"] == "write_file":
            return calls(self._server.workspace / step["args"]["path"]).count(step["args"]["content"].strip())
        return calls(self._server.folder / "tally").count(step["args"]["note"])

    def run(self):
        try:
            is_unanswered = False
            while not self.is_dismissed.wait(0.1) and (self.is_submitting or self.live or is_unanswered):
                # A request that a fault cut off may or may not have counted. The next round looks again.
                with suppress(httpx2.TransportError):
                    while is_unanswered or (self.is_submitting and len(self.live) < self._runs_at_once):
                        is_unanswered = True
                        self._submit()
                        is_unanswered = False
                    for run in sorted(self.live):
                        self._tend(self._api.run(run))
        except BaseException as error:
            self.error = error

    def _submit(self):
        name = f"run-{self._submitted}"
        chance, folder = random.Random(f"{self._seed} {name}"), self._server.folder
        if fate := chance.choice(_FATES):
            self.fates[name] = fate
            if name not in self.changes:
                self.changes[name] = ManyFiles(self._server.workspace, name)
            body = {
                "task": name,
                "plan": previewed_plan(chance, name, folder, self.changes[name], fate),
                "preview": True,
            }
        else:
            body = {"task": name, "plan": random_plan(chance, name, folder)}
        self.live.add(self._api.call("POST", "/runs", body, {"Idempotency-Key": name})["id"])
        self._submitted += 1

    def _tend(self, run):
        for each in run["steps"]:
            key = run["id"], each["id"]
            assert self._succeeded.get(key, each) == each, f"a finished step changed: {self._succeeded[key]} {each}"
            assert each["tool"] in TEST_TOOLS or each["status"] not in ("waiting", "unknown"), f"it asks: {each}"
            if each["status"] == "succeeded":
                self._succeeded[key] = each
            elif each["status"] == "waiting":
                self._decide(run, each, "confirm")
            for call in calls_of(each):
                if call["status"] == "unknown" and self.may_settle and not self._is_still_under_way(call):
                    self._decide(run, call, "done" if self.times_done(call) else "retry")
        assert run["version"] == 1, f"a fault made a new version: {run}"
        fate = self.fates.get(run["task"])
        assert run["status"] in ("planning", "review", "running", "waiting", "succeeded", fate), run
        if run["status"] == "review" and fate:
            self._review_preview(run, fate)
        elif run["status"] == "review":
            self._api.call("POST", f"/runs/{run['id']}/approve", {"version": 1})
        elif run["paused"]:
            self._api.call("POST", f"/runs/{run['id']}/resume", {})
        elif run["status"] in ("succeeded", fate):
            self.finished[run["id"]] = run
            self.live.remove(run["id"])

    def _review_preview(self, run, fate):
        preview, path = run["preview"], f"/runs/{run['id']}"
        assert self.changes[run["task"]].applied() == "none", f"a preview changed the workspace: {run}"
        if preview["status"] in ("stale", "failed"):
            assert self._api.kinds(run["id"]).count("run.recovered") >= 3, f"only repeated crashes end a preview: {run}"
            self._api.call("POST", f"{path}/preview", {"version": 1})
        elif preview["status"] == "ready" and fate == "rejected":
            self._api.call("POST", f"{path}/reject", {"version": 1})
        elif preview["status"] == "ready":
            self._api.call("POST", f"{path}/approve", {"version": 1, "preview": preview["hash"]})
            if fate == "cancelled":  # before, during or after the apply
                assert self._api.request("POST", f"{path}/cancel", {}).status_code in (200, 409)

    def _is_still_under_way(self, step):
        """A worker that has only lost its lease goes on with its call, and nobody can know the outcome yet."""
        for pid, note in calls_begun(self._server.folder):
            with suppress(psutil.NoSuchProcess):
                if note == step["args"].get("note") and is_alive(psutil.Process(pid)):
                    return True
        return False

    def _decide(self, run, step, decision):
        body = {"attempt": step["attempt"], "decision": decision, "item": step.get("item")}
        self._api.call("POST", f"/runs/{run['id']}/steps/{step['id']}/decision", body)
