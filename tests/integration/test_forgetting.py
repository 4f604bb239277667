import json
import re
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import pytest
from axes.models import AccessAttempt
from django.core.management import CommandError
from django.db import connection
from django.db.models import F

from runs.actions.change import system_change
from runs.audit import traces
from runs.audit.leaks import Leak
from runs.audit.ledger import SYSTEM
from runs.audit.redaction import MARK
from runs.audit.search import index
from runs.audit.verify import verify_chain
from runs.models import Chain, Content, Event, EventKind, Run, Step
from tests.support import other_verifier
from tests.support.helpers import plan, step
from tests.support.inline import Member
from tests.support.messages import use
from tests.support.postgres import sqlite_only
from tests.support.record import exported, printed, saved, verify
from tests.support.thinker import search_step, thinker

VALUE = "zq-hunter2-7731"
MEETING = {"name": VALUE, "people": [VALUE], "minutes": 60}
SCHEDULE = {"kind": "schedule", "days": ["Monday"], "hours": ["09:00", "11:00"], "meetings": [MEETING]}


@pytest.fixture(autouse=True)
def _scrub_only_outside_a_transaction(request, monkeypatch):
    if "transactional_db" not in request.fixturenames:
        monkeypatch.setattr(traces, "scrub", list)


def forget_value(value=VALUE, *flags):
    return printed("forget", "--value", *flags, typed=f"{value}\r\n".encode())


def forget_all():
    return printed("forget", "--older-than", 0)


def ended(member, task=VALUE):
    run = member.submit(plan(step(1, "read_file", path="README.md")), task=task)
    member.act(run, "cancel")
    return run


def stored():
    return "".join(Content.objects.values_list("body", flat=True))


def free_text():
    """Every string and key that is stored for a run, apart from plain names."""
    bodies = " ".join(Content.objects.exclude(chain=Chain.SYSTEM).values_list("body", flat=True))
    return {text for text in re.findall(r'"([^"]*)"', bodies) if not re.fullmatch(r"[a-z_.]*", text)}


@pytest.fixture
def every_kind(admin, claude, home, policy):
    """Ended runs with every kind of content between them, and the value in each."""
    note, report = f"{VALUE}.md", f"reports/{VALUE}.md"
    (home.workspace / note).write_text(f"The password is {VALUE}.")
    policy(f"# {VALUE}")
    read, write = step(1, "read_file", path=note), step(2, "write_file", path=report, content="${steps.1}")

    edited = admin.submit(plan(read | {VALUE: 1}, step(2, f"{VALUE} tool")), task=f"Use {VALUE}")
    admin.edit(edited, plan(read, write | {"args": {"path": f"out/{note}", "content": "${steps.1}"}}))
    (home.workspace / note).write_text(f"Now it is {VALUE}.")
    assert admin.post(edited, "approve", version=2, override=VALUE).status_code == 409
    admin.approve(edited, override=VALUE, comment=VALUE)
    assert admin.decide(edited, 2, "confirm")["status"] == "succeeded"

    claude.will(use(("read_file", {"path": note}), (f"no {VALUE}", {})), VALUE, plan(read, explanation=VALUE))
    replanned = admin.execute(plan(step(1, "agent", goal=VALUE) | {"expect": {"contains": f"not {VALUE}"}}))["id"]
    admin.act(replanned, "reject", version=2, comment=VALUE)

    claude.otherwise = thinker
    steered = admin.start(plan(search_step()))
    admin.act(steered, "steps/1/hold", each_level=True)
    admin.call("POST", f"/runs/{steered}/steps/1/thoughts/0", {"action": "add", "text": VALUE})
    assert admin.act(steered, "steps/1/hold", held=False, each_level=False)["status"] == "succeeded"

    scheduled = admin.execute(plan(step(1, "tree_search", problem=SCHEDULE)))
    assert scheduled["status"] == "succeeded"
    return [edited, replanned, steered, scheduled["id"]]


def everything_shown(member, run):
    """Each page and call of the run must answer."""
    events, steps = member.events(run), member.run(run)["steps"]
    paths = ["", "/changes", "/changes?from=1&to=3", "/result", "/record", f"/record/{len(events)}"]
    paths += [f"/steps/{each['id']}/output" for each in steps if each["output"] is not None]
    answers = [member.pages.get(f"/runs/{run}{path}") for path in paths]
    answers.append(member.pages.get(f"/runs/new?from={run}"))
    decisions = [e["seq"] for e in events if e["kind"].startswith(("plan.", "step.confirmed", "content."))]
    answers += [member.pages.get(f"/audit/events/run-{run}/{seq}") for seq in decisions]
    calls = ["", "/events", *(f"/steps/{each['id']}/thoughts" for each in steps)]
    answers += [member.request("GET", f"/runs/{run}{path}") for path in calls]
    if member.events(run, "thought."):
        answers.append(member.pages.get(f"/runs/{run}/steps/1/thoughts/1"))
    assert {answer.status_code for answer in answers} == {200}
    return "".join(answer.text for answer in answers)


@pytest.mark.slow
@pytest.mark.parametrize("forget", [forget_all, forget_value])
def test_runs_still_show_and_verify_and_say_that_content_was_removed(every_kind, admin, forget):
    before = [admin.run(run) for run in every_kind]
    assert "Content was removed from 4 records" in forget()
    assert VALUE not in stored() + "".join(Event.objects.values_list("body", flat=True))
    assert verify().status == 0
    assert forget is forget_value or free_text() == {MARK}
    for path in ("/", "/runs", "/runs.csv", "/audit", "/audit/events.csv", "/audit/replans", "/audit/overview"):
        answer = admin.pages.get(path)
        assert (answer.status_code, VALUE.encode() in answer.getvalue()) == (200, False)
    for run, was in zip(every_kind, before, strict=True):
        assert VALUE not in everything_shown(admin, run)
        assert "was removed" in admin.pages.get(f"/runs/{run}").text
        now = admin.run(run)
        assert [now[name] for name in ("status", "plan_hash", "usage")] == [
            was["status"],
            was["plan_hash"],
            was["usage"],
        ]
        assert "Some of its content was removed" in verify(exported(run)).said
        assert other_verifier.verify(printed("export", run), printed("key"))


def test_search_no_longer_finds_what_was_removed(operator):
    def found(words):
        index.catch_up()
        return f'href="/runs/{run}"' in operator.pages.get("/runs", {"q": words}).text

    run = ended(operator, "Sign in with correcthorse")
    assert found("correcthorse")
    forget_value("correcthorse")
    assert (found("correcthorse"), found("sign")) == (False, True)


def test_a_value_takes_only_itself(operator):
    run, other = ended(operator, f"Sign in with {VALUE}, please"), ended(operator, "Another")
    assert forget_value() == f"run-{run}: 1 piece of content\nContent was removed from 1 record.\n"
    assert operator.run(run)["task"] == f"Sign in with {MARK}, please"
    assert operator.kinds(other, "content.") == []


def test_a_stand_in_cannot_be_changed_and_keeps_no_salt_to_test_guesses_with(operator):
    run, before = ended(operator), Run.objects.get().task
    forget_value()
    assert Run.objects.get().task.salt != before.salt
    Content.objects.filter(pk=before.pk).update(body='"Something else"')
    assert verify().names("event 1: its task was changed")
    assert verify(exported(run)).names("event 1: its task was changed")


def test_forged_content_is_not_vouched_for(operator):
    ended(operator)
    Content.objects.filter(pk=Run.objects.get().task_id).update(body=f'"Forged {VALUE}"')
    for forget in (forget_value, forget_all):
        with pytest.raises(CommandError, match="Event 1: its task was changed"):
            forget()
    assert verify().status == 1


def test_only_runs_that_ended_long_enough_ago_lose_content_and_only_once(operator):
    old, recent, live = ended(operator), ended(operator), operator.submit(plan(step(1, "wait", seconds=0)))
    Run.objects.exclude(pk=recent).update(status_since=F("status_since") - timedelta(days=31))
    assert "would be removed from 1 record" in printed("forget", "--older-than", 30, "--dry-run")
    assert MARK not in stored()
    printed("forget", "--older-than", 30)
    assert "There is no such content" in printed("forget", "--older-than", 30)
    assert [len(operator.events(run, "content.removed")) for run in (old, recent, live)] == [1, 0, 0]


def test_a_step_in_doubt_keeps_its_run_from_retention_and_can_be_settled_after_a_value_went(operator):
    run = operator.execute(plan(step(1, "write_file", path=f"reports/{VALUE}", content="a")))["id"]
    Step.objects.update(status="unknown")
    assert "There is no such content" in forget_all()
    forget_value()
    operator.decide(run, 1, "done")
    assert "Content was removed" in forget_all()
    assert verify().status == 0


def test_a_live_run_is_named_and_the_others_are_cleaned(operator):
    done, live = ended(operator), operator.submit(plan(step(1, "wait", seconds=0)), task=VALUE)
    with pytest.raises(CommandError, match=f"run-{live}: The run is not over"):
        forget_value()
    assert [operator.run(run)["task"] for run in (done, live)] == [MARK, VALUE]


def test_the_system_chain_is_cleaned_and_what_is_not_content_is_named(home):
    with system_change(SYSTEM) as ledger:
        ledger.record(EventKind.RUN_WAITING, policy=f"# {VALUE}")
    Member(VALUE, "auditor")
    with pytest.raises(CommandError, match=r"(?s)runs_user has it in 1 of"):
        forget_value()
    assert (VALUE in stored(), verify().status) == (False, 0)


def test_an_export_that_is_under_way_takes_in_the_removal(operator):
    lines = iter(operator.request("GET", f"/runs/{ended(operator)}/export"))
    first = next(lines)
    chain = Chain.objects.get(run__isnull=False)
    forget_all()
    assert verify(saved("export", b"".join([first, *lines]))).status == 0
    assert verify_chain(chain) is None


ODD = 'pä"ss/w\\ord 😀'
KEY = "-----BEGIN-----\nMC4CAQAwBQYDK2VwBCIEI\nJ1k0xkq8Zr3mVn5\n-----END-----"


@pytest.mark.parametrize(
    ("value", "found"),
    [
        *((ODD, text) for text in (ODD, json.dumps(ODD)[1:-1], json.dumps(json.dumps(ODD)[1:-1])[1:-1], quote(ODD))),
        (ODD, json.dumps(ODD, ensure_ascii=False)[1:-1].replace("/", r"\/")),
        (VALUE, VALUE[:11] + "…"),
        (KEY, KEY),
        (KEY, "J1k0xkq8Zr3mVn5"),
        ("4111111111111111", 4111111111111111),
    ],
)
def test_a_value_is_found_however_it_was_spelt(value, found):
    leak = Leak(value)
    assert leak.may_be_in(json.dumps([found], ensure_ascii=False))
    assert leak.masked("output", {str(found): [found, "kept"]}) == {MARK: [MARK, "kept"]}


@pytest.mark.parametrize(
    ("value", "said"), [("", "8 characters"), ("short", "8 characters"), ("path_denied", "itself")]
)
def test_a_value_that_would_take_other_text_along_is_refused(home, value, said):
    with pytest.raises(CommandError, match=said):
        forget_value(value)


@sqlite_only
def test_the_value_is_in_none_of_the_databases_files(transactional_db, operator, home, client):
    (home.workspace / "long.md").write_text(f"{VALUE} and more words. " * 5_000)
    operator.execute(plan(step(1, "read_file", path="long.md")))
    client.post("/sign-in", {"username": VALUE, "password": "wrong"})
    name = Path(connection.settings_dict["NAME"])

    def on_disk():
        return b"".join(file.read_bytes() for file in name.parent.glob(f"{name.name}*"))

    assert (VALUE.encode() in on_disk(), AccessAttempt.objects.count()) == (True, 1)
    forget_value()
    assert VALUE.encode() not in on_disk()
