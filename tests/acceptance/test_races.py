"""Requests that meet on one run. Either may win, so each test holds the answers against the record."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.helpers import ALL_TOOLS, plan, wait_for

ROUNDS = range(1, 7)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, shared_server):
    url = request.getfixturevalue("postgres").url if request.param == "postgres" else None
    server = shared_server(workers=2, AGENTUI_LEASE_SECONDS=3, DATABASE_URL=url)
    yield server
    server.stop()
    assert "Traceback" not in server.log
    assert "Verified" in server.command("verify").stdout


@pytest.fixture(scope="module")
def api(server):
    return server.api()


@pytest.fixture(autouse=True)
def _afresh(server):
    server.policy.write_text(ALL_TOOLS)


def race(api, round, *requests):
    """Whether each was accepted. The rounds take turns at which is sent first."""
    line, order = threading.Barrier(len(requests)), 1 if round % 2 else -1

    def send(request):
        line.wait(60)
        return is_accepted(api.request(*request))

    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(send, requests[::order]))[::order]


def is_accepted(response):
    if response.status_code != 200:
        assert response.status_code == 409, response.text
        assert response.json()["message"]
    return response.status_code == 200


def approval(run):
    return "POST", f"/runs/{run}/approve", {"version": 1}


def decision(run, step, decision):
    return "POST", f"/runs/{run}/steps/{step}/decision", {"attempt": 1, "decision": decision}


def counting(gate, id):
    return plan(gate.step(id, "count", held=False))


def assert_outcome(api, gate, run, id, approved, status, event):
    """If the approval won, the step ran once. If not, the run has this status and this event, and nothing ran."""
    state, kinds = api.until(run, "succeeded" if approved else status), api.kinds(run)
    assert [kinds.count("plan.approved"), kinds.count(event), gate.calls(id)] == [approved, not approved, approved]
    return state


def test_approve_against_edit(api, gate):
    for id in ROUNDS:
        run = api.submit(counting(gate, id))
        edit = "PUT", f"/runs/{run}/plan", {"version": 1, "plan": counting(gate, id + 100)}
        approved, edited = race(api, id, approval(run), edit)
        assert approved != edited
        assert assert_outcome(api, gate, run, id, approved, "review", "plan.edited")["version"] == 1 + edited
        assert gate.calls(id + 100) == 0


def test_approve_against_reject(api, gate):
    for id in ROUNDS:
        run = api.submit(counting(gate, id))
        approved, rejected = race(api, id, approval(run), ("POST", f"/runs/{run}/reject", {"version": 1}))
        assert approved != rejected
        assert_outcome(api, gate, run, id, approved, "rejected", "plan.rejected")


def test_approve_against_cancel(api, gate):
    """A cancel that comes second is valid too. The read is held, so the run cannot end before it."""
    for id in ROUNDS:
        run = api.submit(plan(gate.step(id, "hold"), gate.step(id + 100, "count", id, held=False)))
        approved, cancelled = race(api, id, approval(run), ("POST", f"/runs/{run}/cancel"))
        assert cancelled
        wait_for(lambda: "running" not in api.statuses(run), "the read to stop")  # noqa: B023
        before, after = (part.split() for part in " ".join(api.kinds(run)).split("run.cancelled"))
        assert before.count("plan.approved") == approved
        assert set(after) <= {"step.cancelled"}
        assert api.run(run)["status"] == "cancelled"
        assert gate.calls(id) <= before.count("step.started") <= approved
        assert gate.calls(id + 100) == 0


def test_approve_against_expiry(server, api, gate):
    seconds = 0.3
    server.policy.write_text(f"review_expires_hours = {seconds / 3600}\n{ALL_TOOLS}")
    for id in ROUNDS:
        run = api.submit(counting(gate, id))
        time.sleep(seconds * id / 4)  # only to spread the approvals over both sides of the deadline
        approved = is_accepted(api.request(*approval(run)))
        assert_outcome(api, gate, run, id, approved, "expired", "run.expired")
    assert not approved


@pytest.mark.parametrize(
    ("rival", "event", "status"),
    [
        ("confirm", "step.confirmed", "succeeded"),
        ("skip", "step.skipped", "succeeded"),
        ("reject", "step.rejected", "rejected"),
    ],
)
def test_two_decisions_on_a_waiting_step(server, api, gate, rival, event, status):
    server.policy.write_text(ALL_TOOLS + 'confirm = ["count"]\n')
    runs = {id: api.start(counting(gate, id)) for id in ROUNDS[:4]}
    for id, run in runs.items():
        api.until(run, "waiting")
        confirmed, rival_won = race(api, id, decision(run, id, "confirm"), decision(run, id, rival))
        assert confirmed != rival_won
        api.until(run, "succeeded" if confirmed else status)
        decided = [kind for kind in api.kinds(run) if kind in ("step.confirmed", event)]
        assert decided == ["step.confirmed" if confirmed else event]
        assert gate.calls(id) == decided.count("step.confirmed")


def test_two_decisions_on_an_unknown_step(server, api, gate):
    run = api.start(plan(*(gate.step(id, "count") for id in ROUNDS)))
    wait_for(lambda: all(map(gate.calls, ROUNDS)), "every call to be under way")
    server.worker().kill()
    api.until(run, "waiting")
    gate.open()
    winners = {}
    for id in ROUNDS:
        retried, done = race(api, id, decision(run, id, "retry"), decision(run, id, "done"))
        assert retried != done
        winners[id] = "retry" if retried else "done"
    api.until(run, "succeeded")
    settled = [event["data"] for event in api.events(run) if event["kind"] == "step.settled"]
    assert [(each["step"], each["decision"]) for each in settled] == list(winners.items())
    assert [gate.calls(id) for id in ROUNDS] == [1 + (winner == "retry") for winner in winners.values()]
