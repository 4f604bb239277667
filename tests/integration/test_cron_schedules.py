from contextlib import suppress
from datetime import timedelta

import pytest
from django.utils import timezone

from runs.actions import firing
from runs.actions.after_backup import stop_recurring_work
from runs.actions.pausing import pause_all
from runs.actions.users import set_enabled
from runs.audit.ledger import SYSTEM
from runs.models import Event, EventKind, Run, Schedule
from runs.state.events import entries
from runs.state.sentences import sentence
from runs.web.presenters.lists import waiting_for
from tests.support.inline import Member, refusal
from tests.support.recurring import REPORT, approve_standing, come, edit, save, schedule, set_policy, start

pytestmark = pytest.mark.usefixtures("sound_record")


@pytest.fixture
def weekly(operator):
    return schedule(operator, saved_plan=save(operator), inputs={"word": "FIXME"})


def read(member, schedule_id):
    return member.call("GET", f"/schedules/{schedule_id}")


def test_a_time_submits_the_plan_for_its_owner_with_the_day_of_its_own_zone(operator):
    nightly = schedule(operator, "30 0 * * *", "Pacific/Auckland", saved_plan=save(operator))
    row, times = Schedule.objects.get(), read(operator, nightly)["next_times"]
    run = operator.run(come(operator, nightly)["run"])
    assert (run["status"], run["requester"]) == ("review", "operator")
    assert run["plan"]["steps"][1]["args"]["path"] == f"reports/{row.next_at.date() + timedelta(days=1)}.md"
    assert operator.events(run["id"])[0]["via"] == "schedule"
    assert read(operator, nightly)["next_times"][:4] == times[1:]


def test_a_scheduled_task_is_planned_and_waits_for_review(operator):
    run = operator.run(come(operator, schedule(operator, task="Summarize README.md"))["run"])
    assert (run["status"], run["task"]) == ("review", "Summarize README.md")


def test_two_workers_that_read_the_same_time_make_one_run(operator, weekly):
    first, second = Schedule.objects.get(), Schedule.objects.get()
    firing.fire(first, second.next_at)
    operator.post(Run.objects.get().pk, "cancel")
    with pytest.raises(firing._Taken):
        firing.fire(second, second.next_at)
    assert Run.objects.count() == 1


def test_the_database_itself_refuses_a_time_that_has_fired(operator, weekly):
    due = Schedule.objects.get().next_at
    operator.post(come(operator, weekly)["run"], "cancel")
    Schedule.objects.update(next_at=due)
    with suppress(firing._Taken):
        firing.fire(Schedule.objects.get(), due)
    assert Run.objects.count() == 1


def test_after_the_clock_is_set_back_no_time_comes_again(operator, weekly):
    fired = come(operator, weekly)["due_at"]  # which is still ahead of the real clock
    operator.call("POST", f"/schedules/{weekly}/pause")
    assert operator.call("POST", f"/schedules/{weekly}/resume")["next_times"][0][:10] > fired[:10]


def test_missed_times_are_recorded_and_not_made_up(operator, weekly):
    last = come(operator, weekly, late=timedelta(days=15))
    assert (last["run"], last["count"], last["reason"]) == (None, 3, "No worker got to it in time.")
    [event] = entries(Event.objects.filter(kind=EventKind.SCHEDULE_MISSED))
    assert "missed 3 times, from" in sentence(event)
    assert come(operator, weekly)["run"] == Run.objects.get().pk


def test_only_the_last_of_several_times_starts_a_run(operator):
    minutely = schedule(operator, "* * * * *", task="Summarize README.md")
    come(operator, minutely, late=timedelta(minutes=3))
    assert [(each["count"], bool(each["run"])) for each in read(operator, minutely)["past_times"]] == [
        (1, True),
        (3, False),
    ]


def test_none_starts_while_the_last_is_open(operator, weekly):
    run = come(operator, weekly)["run"]
    assert [come(operator, weekly)["reason"] for _ in range(2)] == [f"Run {run}, its last one, was still open."] * 2
    operator.post(run, "reject", version=1)
    assert come(operator, weekly)["run"] == run + 1


def test_a_time_is_missed_while_all_runs_are_paused(operator, weekly):
    pause_all(SYSTEM)
    assert (come(operator, weekly)["reason"], Run.objects.count()) == ("All runs were paused.", 0)


def test_a_time_that_cannot_be_submitted_says_why(operator, admin, weekly):
    saved = read(operator, weekly)["saved_plan"]
    edit(operator, saved, task="For ${inputs.team}", inputs=[*REPORT["inputs"], {"name": "team"}])
    assert "The input `team` needs a value" in come(admin, weekly)["reason"]
    edit(operator, saved)
    set_enabled(SYSTEM, operator.user, enabled=False)
    assert "could not be submitted for operator" in come(admin, weekly)["reason"]
    assert not Run.objects.exists()


def test_the_chore_fires_what_is_due_and_not_what_is_paused(operator, weekly):
    paused = schedule(operator, task="A task")
    Schedule.objects.update(next_at=timezone.now())
    operator.call("POST", f"/schedules/{paused}/pause")
    firing.fire_schedules()
    firing.fire_schedules()
    assert Run.objects.get().firing.schedule_id == weekly


def test_whoever_edits_a_schedule_asks_for_its_runs(requester, operator):
    own = schedule(requester, task="Summarize README.md")
    body = {"cron": "@daily", "zone": "UTC", "task": "Summarize docs/runbook.md"}
    assert operator.call("PUT", f"/schedules/{own}", body)["owner"] == "operator"
    assert refusal(operator.request("PUT", f"/schedules/{own}", body | {"cron": "daily"})) == (422, "invalid_times")


def test_without_self_approval_an_editor_cannot_approve_what_anothers_schedule_starts(operator, admin, weekly, home):
    set_policy(home, "self_approval = false")
    edit(admin, read(operator, weekly)["saved_plan"], name="Edited")
    assert refusal(admin.post(come(operator, weekly)["run"], "approve", version=1)) == (403, "self_approval")
    assert [waiting_for(each.user).count() for each in (admin, Member("third", "operator"))] == [0, 1]


def test_a_restore_pauses_schedules_and_revokes_standing_approvals(operator, weekly):
    saved = read(operator, weekly)["saved_plan"]
    approve_standing(operator, saved)
    assert len(stop_recurring_work()) == 2
    assert read(operator, weekly)["paused"]
    assert start(operator, saved)["status"] == "review"
