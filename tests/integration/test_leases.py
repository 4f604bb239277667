"""Jobs that come twice, workers that die or are replaced, and runs that sleep."""

import json
from datetime import timedelta

import pytest
from django.db import OperationalError, transaction
from django.db.models import F
from django.utils import timezone
from django_q.models import OrmQ

from runs.actions import steps
from runs.actions.leases import LeaseLost, claim, keep_alive
from runs.actions.steps import MAX_CRASHES
from runs.audit.proof import text_hash
from runs.engine.plans.reader import read_plan
from runs.models import Attempt, Content, Event, Progress, ResolvedCall, Run, Step, Version
from runs.worker import jobs
from runs.worker.executor import Executor
from runs.worker.reaper import reap
from runs.worker.writer import draining
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import statuses, work, work_on, working

threaded = pytest.mark.django_db(transaction=True)
LONG_WAIT = step(1, "wait", seconds=3000)


def lapse():
    Run.objects.update(lease_until=timezone.now(), due_at=timezone.now())


def die_during(run, number=None, *, side_effect=False):
    """What a killed worker leaves behind: a lapsed lease, and perhaps a step that it had started."""
    lease = claim(run, to_plan=False)
    if number:
        with lease.change() as c:
            steps.start(
                c,
                c.run.steps.get(number=number),
                steps.Intent(1, "tool", ResolvedCall(args={}), side_effect, on_draft=False),
            )
    lapse()
    OrmQ.objects.all().delete()
    return lease


def reap_and_work():
    reap(set())
    work()


@pytest.fixture
def stop_server():
    yield lambda stopping=True: setattr(draining, "value", stopping)
    draining.value = False


def test_a_job_that_comes_twice_or_too_early_does_nothing_more(operator, probe):
    run = operator.submit(plan(probe.step(1, "count")))
    jobs.execute(run)
    assert probe.calls == []
    operator.act(run, "approve", version=1)
    before = operator.events(run)
    jobs.execute(run)
    jobs.plan(run)
    assert (probe.calls, operator.events(run)) == (["1"], before)


@threaded
def test_a_second_job_leaves_a_held_run_alone(operator, probe):
    run = operator.start(plan(probe.step(1, "count", held=True)))
    with working(probe.gate):
        wait_for(lambda: probe.calls)
        jobs.execute(run)
    assert (operator.run(run)["status"], probe.calls) == ("succeeded", ["1"])


def test_what_people_do_while_a_dead_worker_holds_a_run_does_not_put_off_its_recovery(operator, probe):
    run = operator.start(plan(probe.step(1, "count")))
    lease = claim(run, to_plan=False)
    for _ in range(5):
        operator.act(run, "pause")
        operator.act(run, "resume")
        work()  # each job finds the run held
        assert Run.objects.get().due_at == lease.until
    assert probe.calls == []


def test_the_reaper_replaces_a_lost_job_once(operator, probe):
    run = operator.start(plan(probe.step(1, "count")))
    OrmQ.objects.all().delete()
    Run.objects.update(due_at=timezone.now())
    reap(set())
    reap(set())
    assert OrmQ.objects.count() == 1
    work()
    assert operator.run(run)["status"] == "succeeded"


def test_promise_5_after_a_crash_finished_steps_are_kept_and_a_read_runs_again(operator, probe, policy):
    policy(tools='confirm = ["hold"]')
    run = operator.execute(plan(probe.step(1, "count"), probe.step(2, "hold", note="after ${steps.1}")))["id"]
    operator.post(run, "steps/2/decision", attempt=1, decision="confirm")
    policy()
    die_during(run, 2)
    reap_and_work()
    assert (operator.run(run)["status"], probe.calls) == ("succeeded", ["1", "after 1"])
    assert "step.interrupted" in operator.kinds(run)


def test_promise_4_after_a_crash_a_side_effect_is_unknown(operator, probe):
    run = operator.start(plan(probe.step(1, "count")))
    die_during(run, 1, side_effect=True)
    reap_and_work()
    assert (statuses(operator.run(run)), probe.calls) == (["waiting", "unknown"], [])


def test_a_replaced_worker_can_neither_write_nor_renew(operator, probe):
    run = operator.start(plan(probe.step(1, "count")))
    old = die_during(run)
    assert claim(run, to_plan=False).fence == old.fence + 1
    with pytest.raises(LeaseLost), old.change():
        pass
    old.until = timezone.now()
    successor_until = Run.objects.get().lease_until
    keep_alive([(old, {1: "stale text"})])
    assert (old.is_valid, Run.objects.get().lease_until, Progress.objects.count()) == (False, successor_until, 0)


@threaded
def test_a_result_that_comes_after_the_lease_is_lost_is_recorded_as_late(operator, probe, sound_record):
    run = operator.start(plan(probe.step(1, "count", held=True), probe.step(2, "count", 1)))
    with working(probe.gate):
        wait_for(lambda: probe.calls)
        with transaction.atomic():
            lapse()
            jobs.execute(run)
    assert (statuses(operator.run(run)), probe.calls) == (["waiting", "unknown", "pending"], ["1"])
    [late] = operator.events(run, "step.late")
    assert late["data"] == {"step": 1, "attempt": 1, "outcome": "succeeded", "output": "1"}


@pytest.mark.slow
@threaded
@pytest.mark.parametrize("failing", [1, 2, 3])
def test_a_write_that_the_database_refuses_once_loses_and_repeats_nothing(operator, probe, monkeypatch, failing):
    run = operator.start(plan(probe.step(1, "count"), probe.step(2, "count", 1)))
    writes, insert = [], Event.objects.bulk_create

    def unreliable(events):
        writes.append(events)
        if len(writes) == failing:
            raise OperationalError("database is locked")
        insert(events)

    monkeypatch.setattr(Event.objects, "bulk_create", unreliable)
    work()
    assert (operator.run(run)["status"], probe.calls, len(writes)) == ("succeeded", ["1", "2"], 4)
    assert operator.kinds(run, "step") == ["step.started", "step.succeeded"] * 2


def test_a_read_that_keeps_killing_its_worker_goes_to_a_person(operator, probe):
    run = operator.start(plan(probe.step(1, "hold")))
    for _ in range(MAX_CRASHES):
        die_during(run, 1)
    reap_and_work()
    assert statuses(operator.run(run)) == ["waiting", "pending"]
    operator.call("POST", f"/runs/{run}/resume")
    die_during(run, 1)
    reap_and_work()
    assert operator.run(run)["status"] == "succeeded"


def test_promise_8_a_run_that_keeps_killing_its_worker_between_steps_is_paused(operator, probe):
    run = operator.start(plan(probe.step(1, "hold")))
    for _ in range(MAX_CRASHES):
        die_during(run)
    reap_and_work()
    assert statuses(operator.run(run)) == ["waiting", "pending"]
    assert "died 3 times" in operator.events(run, "run.paused")[0]["data"]["error"]
    assert Run.objects.get().due_at is None


def test_a_long_wait_frees_its_worker_and_resumes_as_the_same_attempt(operator, probe):
    run = operator.execute(plan(LONG_WAIT, probe.step(2, "count", 1)))["id"]
    reap_and_work()
    assert statuses(operator.run(run)) == ["running", "running", "pending"]
    assert Run.objects.get().lease_until is None
    Attempt.objects.update(started_at=F("started_at") - timedelta(seconds=3000))
    Run.objects.update(due_at=F("due_at") - timedelta(seconds=3000))
    reap_and_work()
    assert [(each["status"], each["attempt"]) for each in operator.run(run)["steps"]] == [("succeeded", 1)] * 2


def test_a_wait_that_is_woken_early_goes_back_to_sleep(operator):
    run = operator.execute(plan(LONG_WAIT))["id"]
    before = Run.objects.get().due_at, operator.events(run)
    jobs.execute(run)
    assert (Run.objects.get().due_at, operator.events(run)) == before


@pytest.mark.parametrize("worker_died", [False, True])
def test_cancel_ends_a_sleeping_wait(operator, worker_died):
    run = operator.execute(plan(LONG_WAIT))["id"]
    if worker_died:
        die_during(run)
    operator.post(run, "cancel")
    reap_and_work()
    assert statuses(operator.run(run)) == ["cancelled", "cancelled"]


@threaded
def test_cancelling_a_resumed_wait_records_it_once(operator, probe, policy):
    policy(tools='confirm = ["hold"]')
    run = operator.execute(plan(LONG_WAIT, probe.step(2, "hold", held=True)))["id"]
    operator.post(run, "steps/2/decision", attempt=1, decision="confirm")
    with working() as worker:
        wait_for(lambda: probe.calls or worker.done())
        operator.post(run, "cancel")
    assert sorted(event["data"]["step"] for event in operator.events(run, "step.cancelled")) == [1, 2]


@threaded
def test_a_stopping_server_hands_the_run_on_and_a_wait_keeps_its_time(operator, probe, stop_server):
    run = operator.start(plan(LONG_WAIT, probe.step(2, "hold", held=True), probe.step(3, "count", held=True)))
    with working(probe.gate):
        wait_for(lambda: len(probe.calls) == 2)
        stop_server()
        wait_for(lambda: operator.events(run, "step.interrupted"))
    assert statuses(operator.run(run)) == ["running", "running", "pending", "succeeded"]
    stop_server(False)
    reap_and_work()
    assert statuses(operator.run(run)) == ["running", "running", "succeeded", "succeeded"]
    assert Step.objects.get(number=1).attempt.number == 1


def test_a_server_that_stops_as_it_takes_a_sleeping_run_leaves_it_asleep(operator, stop_server):
    run = operator.execute(plan(LONG_WAIT))["id"]
    lease = claim(run, to_plan=False)
    stop_server()
    work_on(lease, lambda writer: Executor(writer, Run.objects.get(pk=run)).run())
    assert statuses(operator.run(run)) == ["running", "running"]


@pytest.mark.parametrize("thorough", [False, True])
def test_promise_2_a_tampered_plan_never_runs(operator, probe, thorough):
    run = operator.start(plan(probe.step(1, "count")))
    version, forged = Version.objects.get(), read_plan(plan(probe.step(1, "count", note="forged")))
    Content.objects.filter(pk=version.source_id).update(body=json.dumps(forged.data()))
    if thorough:
        Version.objects.update(plan_hash=forged.hash)
        body = Event.objects.get(kind="run.started").body.replace(version.plan_hash, forged.hash)
        Event.objects.filter(kind="run.started").update(body=body, hash=text_hash(body))
    work()
    assert "not the one that was approved" in operator.run(run)["error"]
    assert probe.calls == []


def test_a_stored_plan_that_is_no_plan_fails_the_run(operator, probe):
    operator.start(plan(probe.step(1, "count")))
    Content.objects.filter(pk=Version.objects.get().source_id).update(body="{")
    work()
    assert Run.objects.get().status == "failed"


def test_promise_1_a_run_that_is_only_marked_as_running_never_runs(operator, probe):
    run = operator.submit(plan(probe.step(1, "count")))
    Run.objects.update(status="running")
    Step.objects.create(run_id=run, number=1)
    jobs.execute(run)
    assert (operator.run(run)["status"], probe.calls) == ("failed", [])
