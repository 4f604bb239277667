"""Two web and two worker processes on PostgreSQL and Redis. People act on one web process and watch on the other."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

from tests.support.helpers import ALL_TOOLS, plan, step, wait_for
from tests.support.messages import KEY, say
from tests.support.server import Server, wait_until_gone
from tests.support.sockets import sign_in, until_shown, watch

# Each worker asks for a model of its own, which shows who holds a run.
MODELS = ("claude-haiku-5-5", "claude-sonnet-4-6")


class Fleet:
    def __init__(self, new_folder, **shared):
        shared["AGENTUI_DATA"] = new_folder("data")
        self.acting, self.watching = (Server(new_folder("web"), **shared) for _ in range(2))
        self.workers = {name: Server(new_folder("worker"), AGENTUI_FAST_MODEL=name, **shared) for name in MODELS}
        self.servers = [self.acting, self.watching, *self.workers.values()]

    def start(self):
        """All at once, on an empty database."""
        with ThreadPoolExecutor(4) as pool:
            halves = ["web", "web", "worker", "worker"]
            list(pool.map(lambda server, half: server.start("--only", half, workers=1), self.servers, halves))
        self.acting.policy.write_text(ALL_TOOLS)
        self.api, self.cookies = self.acting.api(), sign_in(self.acting, "olive", "operator")

    @contextmanager
    def watched(self, *steps):
        """Approved once the other web process shows it."""
        run = self.api.submit(plan(*steps))
        with watch(self.watching, self.cookies, f"/live/plan/{run}") as socket:
            until_shown(socket, "Approve version 1")
            self.api.approve(run, 1)
            yield run, socket


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, postgres, redis, model):
    services = {"DATABASE_URL": postgres.url, "REDIS_URL": redis.url, "ANTHROPIC_BASE_URL": model.url}
    fleet = Fleet(tmp_path_factory.mktemp, ANTHROPIC_API_KEY=KEY, AGENTUI_LEASE_SECONDS=6, **services)
    try:
        fleet.start()
        yield fleet
        assert "Verified" in fleet.acting.command("verify").stdout
    finally:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(Server.stop, fleet.servers))
    assert [server.log for server in fleet.servers if "Traceback" in server.log] == []


def until_step(socket, id, status):
    until_shown(socket, rf'id="step-{id}"[^>]* data-status="{status}"')


def three_side_effects(gate):
    """The second is held."""
    return gate.step(1, "count", held=False), gate.step(2, "count", 1), gate.step(3, "count", 2, held=False)


def assert_each_ran_once(fleet, run, gate):
    fleet.api.until(run, "succeeded")
    assert [gate.calls(id) for id in (1, 2, 3)] == [1, 1, 1]
    assert fleet.api.kinds(run).count("step.started") == len(fleet.api.statuses(run))


def test_text_that_a_model_is_writing_reaches_the_other_web_process(fleet, model):
    second, third = threading.Event(), threading.Event()
    model.will(say("One, ", second, "two, ", third, "three."))
    with fleet.watched(step(1, "synthesize")) as (run, socket):
        until_shown(socket, "One,")
        second.set()
        until_shown(socket, "two,")
        third.set()
        until_step(socket, 1, "succeeded")
    assert fleet.api.until(run, "succeeded")["result"] == "One, two, three."


def test_a_run_and_its_page_go_on_through_a_restart_of_redis(fleet, redis, gate):
    with fleet.watched(*three_side_effects(gate)) as (run, socket):
        until_step(socket, 2, "running")
        redis.stop()
        gate.open()
        until_step(socket, 3, "succeeded")
    redis.start().until_subscribed()
    assert_each_ran_once(fleet, run, gate)
    wait_for(lambda: any("Redis cannot be reached" in worker.log for worker in fleet.workers.values()))


def test_a_redis_that_hangs_holds_up_nothing(fleet, redis, gate):
    gate.open()
    redis.process.send_signal(signal.SIGSTOP)
    try:
        with fleet.watched(*three_side_effects(gate)) as (run, socket):
            until_step(socket, 3, "succeeded")
        assert_each_ran_once(fleet, run, gate)
    finally:
        redis.process.send_signal(signal.SIGCONT)


def test_a_run_and_its_page_go_on_through_a_restart_of_postgresql(fleet, postgres, gate):
    with fleet.watched(*three_side_effects(gate)) as (run, socket):
        gate.until_called(2)
        postgres.stop()
        gate.open()
        wait_for(lambda: "Live pages cannot use the database" in fleet.watching.log)
        postgres.start()
        wait_for(lambda: fleet.api.run(run)["status"] == "succeeded" or "step.late" in fleet.api.kinds(run))
        if "step.late" in fleet.api.kinds(run):  # the restart outlasted the lease
            fleet.api.decide(run, 2, "done")
        until_step(socket, 3, "succeeded")
    assert_each_ran_once(fleet, run, gate)


def test_more_requests_at_once_than_postgresql_has_connections_are_all_answered(fleet, postgres):
    headers = {"Authorization": f"Bearer {fleet.api.token}"}
    with (
        httpx2.Client(headers=headers, timeout=60, trust_env=False, limits=httpx2.Limits()) as client,
        ThreadPoolExecutor(150) as pool,
        postgres.connect() as database,
    ):
        with database.transaction():
            database.execute("LOCK TABLE runs_token")  # so that they pile up
            answers = [pool.submit(client.get, f"{fleet.acting.url}/api/v1/runs?limit=1") for _ in range(150)]
            web = fleet.acting.leader("web")
            wait_for(lambda: len(web.net_connections("tcp")) > 150, "every request to arrive")
        assert {answer.result().status_code for answer in answers} == {200}


def test_the_other_worker_takes_over_from_one_that_is_killed(fleet, model, gate):
    model.will("Asked by the worker that holds the run.")
    first, *rest = three_side_effects(gate)
    with fleet.watched(step(4, "synthesize"), first | {"depends_on": [4]}, *rest) as (run, socket):
        gate.until_called(2)
        holder = fleet.workers[model.requests[-1]["model"]]
        family = holder.descendants()
        holder.process.kill()
        holder.process.wait()
        wait_until_gone(*family)
        until_step(socket, 2, "unknown")
        fleet.api.decide(run, 2, "done")
        until_step(socket, 3, "succeeded")
    assert_each_ran_once(fleet, run, gate)
    assert httpx2.get(f"{fleet.watching.url}/healthz", trust_env=False).json()["status"] == "ok"
