"""Saved plans, schedules and standing approvals, through the API of the product in this process."""

from datetime import UTC, datetime, timedelta

from runs.actions.firing import fire
from runs.models import Schedule
from tests.support.helpers import plan, step
from tests.support.inline import work

TOMORROW = (datetime.now(UTC).date() + timedelta(days=1)).isoformat()
REPORT = {
    "name": "Weekly report",
    "task": "Report on ${inputs.word}",
    "inputs": [{"name": "word", "default": "TODO"}, {"name": "day", "type": "date", "default": "today"}],
    "plan": plan(
        step(1, "search", query="${inputs.word}", glob="src/**"),
        step(2, "write_file", path="reports/${inputs.day}.md", content="${inputs.word}: ${steps.1.items}"),
    ),
}


def set_policy(home, text):
    """The default policy, apart from this."""
    home.policy.write_text(f"{text}\n[tools]\n")


def save(member, document=REPORT, **changes):
    return member.call("POST", "/saved-plans", document | changes)["id"]


def edit(member, saved, document=REPORT, **changes):
    version = member.call("GET", f"/saved-plans/{saved}")["version"]
    return member.call("PUT", f"/saved-plans/{saved}", document | changes | {"version": version})


def start(member, saved, **inputs):
    """Start and work. Returns the run as it then stands."""
    run = member.call("POST", f"/saved-plans/{saved}/runs", {"inputs": inputs})["id"]
    work()
    return member.run(run)


def approve_standing(member, saved, **terms):
    """By default with what REPORT needs."""
    version = member.call("GET", f"/saved-plans/{saved}")["version"]
    usual = {"version": version, "until": TOMORROW, "paths": ["reports/*.md"], "steps": [2]}
    return member.call("POST", f"/saved-plans/{saved}/standing-approvals", usual | terms)["id"]


def schedule(member, cron="0 9 * * MON", zone="Europe/Berlin", **what):
    return member.call("POST", "/schedules", {"cron": cron, "zone": zone, **what})["id"]


def come(member, schedule_id, late=timedelta(seconds=1)):
    """Let the schedule's next time come, and work. Returns what became of its latest time."""
    row = Schedule.objects.get(pk=schedule_id)
    fire(row, row.next_at + late)
    work()
    return member.call("GET", f"/schedules/{schedule_id}")["past_times"][0]
