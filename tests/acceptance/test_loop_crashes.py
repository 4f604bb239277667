"""A loop of POSTs to a real endpoint, while its worker is killed."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from tests.support.helpers import ALL_TOOLS, plan, step, wait_for
from tests.support.server import wait_until_gone

ITEMS, AT_ONCE = 50, 4


class Endpoint(ThreadingHTTPServer):
    """It answers the next `allowed` requests, and holds later ones until `let_through`.

    Of those that it holds, it carries out the even ones and loses the odd ones, so the sender cannot know which.
    """

    def __init__(self):
        self.done, self.held, self.allowed = [], [], 0
        self._lock, self._released = threading.Lock(), threading.Event()
        endpoint = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                if endpoint.take(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["number"]):
                    self.send_response(204)
                    self.end_headers()

            def log_message(self, *arguments):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def take(self, number):
        with self._lock:
            self.allowed -= 1
            is_answered, released = self.allowed >= 0, self._released
            self.done += [number] * (is_answered or number % 2 == 0)
            self.held += [number] * (not is_answered)
        if not is_answered:
            released.wait(60)
        return is_answered

    def let_through(self, count):
        with self._lock:
            self._released.set()
            self.allowed, self.held, self._released = count, [], threading.Event()


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint
        endpoint.let_through(0)
        endpoint.shutdown()


def test_a_loop_of_50_posts_with_kills_in_the_middle_sends_none_twice_and_loses_none(new_server, endpoint):
    server, host = new_server(AGENTUI_LEASE_SECONDS=3).start(), f"127.0.0.1:{endpoint.server_port}"
    server.policy.write_text(f'max_parallel = {AT_ONCE}\n{ALL_TOOLS}[network]\nhosts = ["{host}"]\n')
    api, numbers = server.api(), list(range(1, ITEMS + 1))
    (server.workspace / "reports/orders").mkdir(parents=True)
    for number in numbers:
        (server.workspace / f"reports/orders/{number:02}.txt").write_text("x" * number)
    post = step(2, "http_request", method="POST", url=f"http://{host}/orders", json={"number": "${item.size}"})
    run = api.start(plan(step(1, "list_files", path="reports/orders"), post | {"for_each": "${steps.1.items}"}))

    def items():
        return api.run(run)["steps"][1]["items"]

    api.until(run, "waiting")
    assert [each["resolved_args"]["json"]["number"] for each in items()] == numbers
    endpoint.let_through(12)
    api.decide(run, 2, "confirm")
    cut_off = []
    for next_count in (15, ITEMS):
        wait_for(lambda: len(endpoint.held) == AT_ONCE, "every place to hold a request")
        cut_off += endpoint.held
        worker = server.worker()
        worker.suspend()  # so that the endpoint is ready for the next worker before there is one
        wait_for(lambda: worker.status() == psutil.STATUS_STOPPED)  # noqa: B023
        endpoint.let_through(next_count)
        worker.kill()
        wait_until_gone(worker)

    # The loop goes on by itself after the first kill. After the second, too many items are in doubt for that.
    api.until(run, "waiting")
    unknown = [each for each in items() if each["status"] == "unknown"]
    assert [each["item"] for each in unknown] == sorted(cut_off)
    for each in unknown:
        decision = "done" if each["item"] in endpoint.done else "retry"
        api.decide(run, 2, decision, item=each["item"], attempt=each["attempt"])
    api.until(run, "succeeded")
    assert sorted(endpoint.done) == numbers
    assert [api.kinds(run).count(kind) for kind in ("step.confirmed", "run.recovered")] == [1, 2]
