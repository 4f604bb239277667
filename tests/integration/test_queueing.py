"""Which jobs are queued, and which of them a cluster takes next."""

import multiprocessing

from django.utils import timezone
from django_q.models import OrmQ
from django_q.signing import SignedPackage

from runs.actions.leases import claim
from runs.models import Queue, Run
from runs.worker.broker import FairBroker
from runs.worker.reaper import reap
from tests.support.helpers import plan, step
from tests.support.inline import Member, work

WAIT = plan(step(1, "wait", seconds=0))


def broker_with(places):
    return FairBroker({queue: multiprocessing.Semaphore(places) for queue in Queue})


def take(broker):
    """Does what the worker does first. Returns the run of the job that the broker gave."""
    [(message, payload)] = broker.dequeue()
    [run] = SignedPackage.loads(payload)["args"]
    assert claim(run, to_plan=False)
    broker.acknowledge(message)
    return run


def test_a_run_that_waits_long_for_a_worker_has_one_job(operator):
    run = operator.start(WAIT)
    for _ in range(3):
        Run.objects.update(due_at=timezone.now())
        reap(set())
        operator.call("POST", f"/runs/{run}/pause")
        operator.call("POST", f"/runs/{run}/resume")
    assert OrmQ.objects.count() == 1
    work()
    assert operator.run(run)["status"] == "succeeded"


def test_a_job_moves_to_the_queue_that_its_run_needs_now(operator):
    run = operator.start(WAIT)
    operator.call("POST", f"/runs/{run}/pause")
    operator.edit(run, plan(step(1, "wait", seconds=1)))
    operator.call("POST", f"/runs/{run}/revise", {"version": 2, "comment": "Read README.md"})
    assert list(OrmQ.objects.values_list("key", flat=True)) == ["planning"]
    work()
    assert operator.run(run)["version"] == 3


def test_people_take_turns_and_each_persons_runs_keep_their_order(operator):
    other = Member("other", "operator")
    many, few = [], []
    for member, runs, count in ((operator, many, 4), (other, few, 2)):
        for _ in range(count):
            runs.append(member.call("POST", "/runs", {"task": "A task", "plan": WAIT})["id"])
            member.call("POST", f"/runs/{runs[-1]}/approve", {"version": 1})
    broker = broker_with(places=6)
    assert [take(broker) for _ in range(6)] == [many[0], few[0], many[1], few[1], many[2], many[3]]


def test_a_job_that_was_taken_is_given_to_no_other_cluster(operator):
    operator.start(WAIT)
    assert [len(broker_with(places=1).dequeue()) for _ in range(2)] == [1, 0]


def test_half_applied_changes_are_completed_though_every_place_is_taken(operator):
    places = {queue: multiprocessing.Semaphore(1) for queue in Queue}
    broker = FairBroker(places)
    waiting, later, half_applied = runs = [operator.submit(WAIT) for _ in range(3)]
    for run in runs:
        operator.call("POST", f"/runs/{run}/approve", {"version": 1})
    assert (take(broker), broker.dequeue()) == (waiting, [])
    Run.objects.filter(pk=half_applied).update(applying_to="workspace")
    assert take(broker) == half_applied
    places[Queue.EXECUTION].release()
    assert broker.dequeue() == []
    places[Queue.EXECUTION].release()
    assert take(broker) == later
