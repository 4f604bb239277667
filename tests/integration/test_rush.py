import pytest
from django.db import connection
from django.utils import timezone

from runs.audit import index
from runs.worker import chores, rush
from runs.worker.cluster import _Broker
from tests.support.desk import WRITE
from tests.support.helpers import plan, step

WAIT = plan(step(1, "wait", seconds=0))


@pytest.fixture
def clock(monkeypatch):
    """It stands still until the test moves it."""

    class Clock:
        now = timezone.now() + 2 * rush.LONGEST

    monkeypatch.setattr(timezone, "now", lambda: Clock.now)
    return Clock


def crowd(member, runs=rush.RUNS):
    for _ in range(runs):
        member.call("POST", "/runs", {"task": "A task", "plan": WAIT})


def gives_way_here():
    return connection.vendor == "sqlite"


def test_jobs_and_the_index_wait_until_a_rush_has_passed(operator, clock):
    operator.start(WAIT)
    crowd(operator)
    clock.now += rush.MOMENT / 2
    chores.update_index()
    assert [index.behind().exists(), _Broker("execution").dequeue() is None] == [gives_way_here()] * 2
    clock.now += rush.MOMENT
    chores.update_index()
    assert (index.behind().exists(), bool(_Broker("execution").dequeue())) == (False, gives_way_here())


def test_a_rush_without_end_starves_nothing(operator, clock):
    crowd(operator)
    assert rush.should_give_way() == gives_way_here()
    clock.now += rush.LONGEST
    crowd(operator)
    assert not rush.should_give_way()


def test_many_events_of_a_few_runs_are_no_rush(operator, clock):
    for _ in range(rush.RUNS - 2):
        operator.execute(WAIT)
    assert not rush.should_give_way()


def test_a_run_that_has_begun_does_not_wait_for_a_rush(operator, clock):
    run = operator.execute(WRITE)["id"]
    crowd(operator)
    assert rush.should_hold_jobs() == gives_way_here()
    operator.post(run, "steps/2/decision", attempt=1, decision="confirm")
    assert not rush.should_hold_jobs()
