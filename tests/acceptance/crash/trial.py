"""Runs go on while the server's processes are killed, or stopped and continued.

The seed fixes the plans and the order of the faults. Where in a run each fault falls is up to the machine.
"""

import random
import time
from collections import Counter
from contextlib import suppress

import psutil

from tests.acceptance.crash.changes import FOLDERS
from tests.acceptance.crash.people import IN_PREVIEW, TEST_TOOLS, Operator, calls_of
from tests.acceptance.crash.tools import calls_begun
from tests.support.helpers import ALL_TOOLS, plan, step, wait_for
from tests.support.server import Server, is_alive, wait_until_gone

LEASE = 2
_OVERLAP = 0.2  # the share of faults that fall before the server has recovered from the last
# Each victim, and the part of the server that has to work again afterwards.
VICTIMS = {
    "busy worker": "cluster",
    "previewing worker": "cluster",
    "applying worker": "cluster",
    "queue process": "cluster",
    "sentinel": "cluster",
    "reaper": "reaper",
    "web process": "web",
    "supervisor": "supervisor",
}
FAULTS = [
    *((action, victim) for action in ("kill", "stop") for victim in VICTIMS),
    *[("kill", "busy worker"), ("kill", "applying worker")] * 2,
    # With nobody to end it, the worker outlives its lease and comes back to a run that it has lost.
    ("stop with the supervisor", "busy worker"),
    ("stop with the supervisor", "applying worker"),
    ("kill the supervisor of a stopped", "web process"),
]


class Trial:
    def __init__(self, folder, seed, runs_at_once):
        (folder / "under-way").mkdir()
        self.server = Server(
            folder, DJANGO_SETTINGS_MODULE="tests.acceptance.crash.settings", AGENTUI_LEASE_SECONDS=LEASE
        )
        self.faults, self.counts, self.resumptions = Counter(), Counter(), []
        self._seed, self._chance = seed, random.Random(seed)
        self._runs_at_once = runs_at_once
        self._hurt, self._logs = set(), ""

    def run(self, faults):
        try:
            self.server.start(workers=None).policy.write_text(ALL_TOOLS)
            self._api = self.server.api()
            self._operator = Operator(self.server, self._api, self._seed, self._runs_at_once)
            self._operator.start()
            try:
                self._inflict(faults)
                self._operator.is_submitting = False
                self._until(lambda: not self._operator.is_alive(), "every run to end")
                self._until(lambda: not self._rows("applying_to IS NOT NULL"), "a cancelled run's changes")
            finally:
                self._operator.is_dismissed.set()
            self._check_runs()
        finally:
            self.server.stop()
            orphans = self._processes()
        assert not orphans, f"these outlived the server: {orphans}"
        assert "Verified" in self.server.command("verify").stdout
        assert "Traceback" not in self._logs + self.server.log, self._logs + self.server.log

    def _until(self, condition, what):
        def checked():
            value = condition()
            if self._operator.error:
                raise self._operator.error
            return value

        return wait_for(checked, what)

    def _inflict(self, faults):
        for number, (action, victim) in enumerate(faults, 1):
            pause, length, overlaps = (self._chance.random() for _ in range(3))
            time.sleep(pause * 0.3)
            strike = self._strike_in_an_apply if victim == "applying worker" else self._strike
            began = self._until(lambda: strike(action, victim, length), f"a {victim}")  # noqa: B023
            self.faults[f"{action} {victim}"] += 1
            self._hurt.add(VICTIMS[victim])
            # The time to resume is counted from the last kill, so only a kill may follow an unhealed fault.
            if number < len(faults) and faults[number][0] == "kill" and overlaps < _OVERLAP:
                continue
            self._until_work_resumes()
            if action.startswith("kill"):
                self.resumptions.append((time.monotonic() - began, f"fault {number}: {action} {victim}"))

    def _strike_in_an_apply(self, action, victim, length):
        """Hold up the next change set that is to be approved, part of the way through, and strike then."""
        operator = self._operator
        approved = (files for name, files in list(operator.changes.items()) if operator.fates[name] == "succeeded")
        if (files := next((each for each in approved if each.applied() == "none"), None)) is None:
            return None
        with files.held_up(1 + int(length * (FOLDERS - 1))) as is_reached:
            # If it has got past that folder meanwhile, the next one is taken.
            self._until(lambda: is_reached() or files.applied() == "all", "an apply")
            began = self._strike(action, victim, length) if is_reached() else None
            self.counts["half applied"] += bool(began) and files.applied() == "part"
        return began

    def _strike(self, action, victim, length):
        """Returns when it struck, or None if there is no such victim just now."""
        try:
            if (process := self._find(victim)) is None or not is_alive(process):
                return None
            began = time.monotonic()
            if action == "stop":
                self._stop([process], length * 1.5 * LEASE)
            elif action == "stop with the supervisor":
                self._stop([self._find("supervisor"), process], (1.2 + length) * LEASE)
            elif action == "kill" and victim != "supervisor":
                family = self._group_of(process)
                process.kill()
                wait_until_gone(*family)  # a worker that outlives its group ends when its runs do
            else:
                if victim != "supervisor":
                    process.suspend()
                self._kill_supervisor()
        except (psutil.NoSuchProcess, ProcessLookupError):
            return None
        return began

    def _find(self, victim):
        if victim == "supervisor":
            return psutil.Process(self.server.process.pid)
        leader = self.server.leader(VICTIMS[victim])
        if victim.endswith(("sentinel", "reaper", "web process")):
            return leader
        # A sentinel forks its worker first, and then the two processes that feed and empty its queues.
        members = sorted(leader.children(), key=lambda process: (process.create_time(), process.pid))
        if len(members) < 3:
            return None
        if victim == "queue process":
            # Not from the seeded stream, which would then depend on how often there was no victim.
            return random.choice(members[1:])
        if victim == "applying worker":
            return members[0]
        wanted = IN_PREVIEW if victim == "previewing worker" else ""
        busy = {pid for pid, note in calls_begun(self.server.folder) if note.endswith(wanted)}
        return members[0] if members[0].pid in busy else None

    def _group_of(self, process):
        leader = process if process.ppid() == self.server.process.pid else psutil.Process(process.ppid())
        return [leader, *leader.children()]

    def _stop(self, processes, seconds):
        # A worker may be stopped just before a call, which then leaves no sign, so nothing is settled meanwhile.
        self._operator.may_settle = False
        try:
            for process in processes:
                process.suspend()
            end = time.monotonic() + seconds
            wait_for(lambda: time.monotonic() > end or not all(map(is_alive, processes)))
        finally:
            for process in reversed(processes):
                with suppress(psutil.NoSuchProcess):
                    process.resume()
            self._operator.may_settle = True

    def _kill_supervisor(self):
        family = self.server.descendants()
        self.server.process.kill()
        self.server.process.wait()
        try:
            wait_for(lambda: not self._processes(), "the supervisor's children to end with it")
        finally:
            for process in filter(is_alive, family):
                process.kill()
        self._logs += self.server.log
        self.server.start(workers=None)
        self._hurt.add("supervisor")

    def _processes(self):
        """Found by their folder, because an orphan is nobody's descendant."""
        folder = str(self.server.folder.resolve())
        return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == folder and is_alive(each)]

    def _until_work_resumes(self):
        """Each part that was hurt does new work, and each run that was at work is taken again or moves on."""
        hurt, self._hurt, at_work = self._hurt, set(), self._at_work()
        probes = []
        if hurt & {"cluster", "supervisor"}:
            probes.append((self._api.submit(task="What is in src/config.py?"), "review"))
        if hurt:
            # A long wait holds no worker, so it ends only if the reaper wakes it.
            probes.append((self._api.start(plan(step(1, "wait", seconds=3.2 * ("reaper" in hurt)))), "succeeded"))
        for run, status in probes:
            self._until(lambda: self._rows("id = ? AND status = ?", run, status), f"run {run}")  # noqa: B023
        self._until(lambda: not at_work & self._at_work(), f"these runs to go on: {at_work}")

    def _at_work(self):
        return self._rows("status IN ('planning', 'running')")

    def _rows(self, condition, *values):
        return set(self.server.rows(f"SELECT id, fence FROM runs_run WHERE {condition}", *values))

    def _check_runs(self):
        assert self._operator.finished
        assert not self._at_work()
        for id, seen in self._operator.finished.items():
            run, events = self._api.run(id), self._api.events(id)
            assert run == seen or run["status"] == "cancelled"
            self.counts.update(["runs", *(event["kind"] for event in events)])
            if files := self._operator.changes.get(run["task"]):
                self._check_changes(run, files)
            for each in run["steps"]:
                own = [e for e in events if e["data"].get("step") == each["id"] and e["kind"].startswith("step.")]
                asked = [event for event in own if event["kind"] in ("step.waiting", "step.unknown")]
                assert each["tool"] in TEST_TOOLS or not asked, f"a person was asked about a file change: {asked}"
                for call in calls_of(each) if not files or each["tool"] == "send" else ():
                    self._check_step(call, [event for event in own if event["data"].get("item") == call.get("item")])
                    self.counts["items"] += "item" in call
        assert list(self.server.workspace.rglob("*.tmp")) == []

    def _check_changes(self, run, files):
        applied = files.applied()
        allowed = {"succeeded": ["all"], "rejected": ["none"], "cancelled": ["all", "none"]}[run["status"]]
        assert applied in allowed, f"{applied} of its changes stand: {run}"
        assert run["changes"] == (run["preview"]["changes"] if applied == "all" else []), run
        self.counts.update(["previewed runs", f"{applied} applied"])

    def _check_step(self, step, events):
        story = [e["data"].get("decision", e["kind"]) for e in events if e["kind"] != "step.late"]
        done, starts = self._operator.times_done(step), story.count("step.started")
        evidence = f"{step['args']} was done {done} times: {story}"
        assert step["status"] == "succeeded", evidence
        assert [kind for kind in story if kind in ("step.succeeded", "done")] == story[-1:], evidence
        assert 1 <= done <= starts, evidence
        if step["tool"] != "look":
            assert done == 1, evidence
            self.counts.update(["side effects", *(kind for kind in story if kind in ("done", "retry"))])
