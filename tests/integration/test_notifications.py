import io
import json
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from datetime import timedelta

import pytest
import requests
from django.db import connection, transaction
from django.utils import timezone

from runs.actions.leases import claim
from runs.actions.review import expire
from runs.actions.steps import MAX_CRASHES
from runs.models import Event, Run, RunStatus
from runs.models.notices import Notice, Occasion
from runs.notifications import outbox, sending, targets
from runs.notifications.sending import notification_faults, send_notices, send_to
from runs.notifications.text import is_answered
from tests.support.helpers import plan, step, wait_for
from tests.support.inboxes import HIDDEN, SECRET, Hooks, Mailbox

pytestmark = pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it
threaded = pytest.mark.django_db(transaction=True)
READ = plan(step(1, "read_file", path="README.md"))
HOSTILE = "Tidy read_file\r\nBcc: x@example.com\u202e <!channel> <at>all</at> @everyone [go](https://x.example) *now*"


@pytest.fixture
def configure(home, settings):
    def configure(**changes):
        settings.AGENTUI = replace(settings.AGENTUI, url="https://agentui.example.com", **changes)

    return configure


@pytest.fixture
def hooks(configure):
    with closing(Hooks()) as hooks:
        configure(webhook_url=hooks.url, webhook_secret=SECRET)
        yield hooks


@pytest.fixture
def mailbox(configure):
    with closing(Mailbox()) as mailbox:
        configure(notify_urls=[mailbox.url])
        yield mailbox


@pytest.fixture
def log():
    """What the server would log. `caplog` also listens to loggers that pass nothing on."""
    handler = logging.StreamHandler(stream := io.StringIO())
    logging.getLogger().addHandler(handler)
    yield stream.getvalue
    logging.getLogger().removeHandler(handler)


def told(hooks):
    send_to("webhook")
    return [body["type"] for body in hooks.verified]


def make_due():
    Notice.objects.update(due_at=timezone.now())


@pytest.mark.slow
def test_mail_arrives_when_a_run_needs_review_and_when_it_ends(operator, mailbox):
    run = operator.submit(READ, task="Résumé of a < b for me@example.com")
    send_to("1")
    operator.approve(run)
    send_to("1")
    assert mailbox.subjects == [f"Run {run} needs review", f"Run {run} succeeded"]
    assert mailbox.mails[0].get_content().splitlines() == [
        "Task: Résumé of a < b for me@example.com",
        "Asked by: operator",
        "",
        f"https://agentui.example.com/runs/{run}",
    ]
    assert not Notice.objects.exists()


def test_a_mail_says_that_a_run_is_partly_done_and_what_is_missing(operator, mailbox):
    run = operator.execute(READ | {"left_out": [f"Part {n}." for n in range(1, 8)]})
    send_to("1")
    assert mailbox.subjects == [f"Run {run['id']} is partly done"]
    told = [f"Missing: {text}" for text in ("Part 1.", "Part 2.", "Part 3.", "Part 4.", "And 3 more.")]
    assert mailbox.mails[0].get_content().splitlines()[2:7] == told


def test_a_held_search_sends_a_notice_that_counts_as_answered_once_it_is_let_go(operator, hooks):
    run = operator.submit(plan(step(1, "tree_search", problem={"kind": "game24", "numbers": [4, 9, 10, 13]})))
    operator.act(run, "steps/1/hold", held=True)
    operator.approve(run)
    notice = Notice.objects.get(occasion=Occasion.HELD)
    assert (told(hooks), hooks.verified[1]["data"]["steps"]) == (["run.review", "search.held"], [1])
    assert not is_answered(notice)
    operator.call("POST", f"/runs/{run}/steps/1/hold", {"held": False})
    assert is_answered(notice)


def test_a_webhook_has_the_outcome_only_for_the_end(operator, hooks):
    operator.execute(READ | {"left_out": ["No chart."]})
    assert told(hooks) == ["run.review", "run.succeeded"]
    said = [(body["data"]["outcome"], body["data"]["missing"]) for body in hooks.verified]
    assert said == [(None, []), ("partly_done", ["No chart."])]


def test_a_task_adds_no_header_recipient_or_markup_to_a_mail(operator, mailbox):
    operator.submit(READ, task=HOSTILE)
    send_to("1")
    [mail] = mailbox.mails
    assert (mailbox.recipients, mail["Bcc"], mail.get_content_type()) == ([f"{HIDDEN}@example.com"], None, "text/plain")
    assert "Task: Tidy read_file Bcc: x@example.com <!channel>" in mail.get_content()


CHATS = {
    "slack": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
    "slack with blocks": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ?blocks=yes&format=markdown",
    "teams": "workflows://teams.example.com/workflow1/signature1",
    "discord": f"discord://{'1' * 24}/{'t' * 64}",
}


@pytest.mark.parametrize("chat", CHATS)
def test_a_task_mentions_nobody_and_links_nowhere_in_a_chat(operator, configure, monkeypatch, chat):
    posted = []

    def accept(adapter, request, **options):
        posted.append(json.dumps(json.loads(request.body), ensure_ascii=False))
        answer = requests.Response()
        answer.status_code, answer._content, answer.request = 200, b"ok", request
        return answer

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", accept)
    configure(notify_urls=[CHATS[chat]])
    run = operator.submit(READ, task=HOSTILE)
    send_to("1")
    [payload] = posted
    live = ("<!", "&lt;", "<at>", "@", "[go]", "https://x", "*now", "\u202e", "mention", "github")
    assert [sign for sign in live if sign in payload] == []
    assert ("Tidy read_file" in payload, f"https://agentui.example.com/runs/{run}" in payload) == (True, True)


def test_a_webhook_verifies_and_says_how_the_run_stood(operator, hooks):
    run = operator.execute(READ)
    assert told(hooks) == ["run.review", "run.succeeded"]
    assert hooks.verified[0]["data"] == {
        "id": run["id"],
        "url": f"https://agentui.example.com/runs/{run['id']}",
        "task": "A task",
        "requester": "operator",
        "project": "default",
        "status": "review",
        "outcome": None,
        "missing": [],
        "version": 1,
        "plan_hash": run["plan_hash"],
        "steps": [],
    }
    assert len(set(hooks.ids)) == 2


def test_a_webhook_is_retried_with_one_id_and_longer_pauses_until_it_is_taken(operator, hooks):
    operator.submit(READ)
    hooks.statuses, pauses = [500, 302, 429], []
    for _ in range(3):
        send_to("webhook")
        send_to("webhook")
        pauses.append(Notice.objects.get().due_at - timezone.now())
        make_due()
    assert told(hooks) == ["run.review"] * 4
    assert (len(set(hooks.ids)), sorted(pauses), Notice.objects.count()) == (1, pauses, 0)


@pytest.mark.slow
def test_each_end_is_told_once(operator, hooks, no_replans, probe):
    operator.act(operator.submit(READ), "reject", version=1)
    operator.act(operator.submit(READ), "cancel")
    operator.execute(plan(probe.unmet(1, "hold")))
    operator.execute(READ)
    operator.approve(operator.call("POST", "/runs", {"task": "Elsewhere", "plan": READ, "execute": False})["id"])
    late = operator.submit(READ)
    Run.objects.filter(pk=late).update(expires_at=timezone.now())
    expire(late)
    ends = [f"run.{status}" for status in RunStatus if Run(status=status).has_ended]
    assert sorted(kind for kind in told(hooks) if kind != Occasion.REVIEW) == sorted(ends)


def test_steps_that_need_a_person_together_share_a_notice(operator, hooks, probe, policy):
    policy(tools='confirm = ["count"]')
    operator.execute(plan(probe.step(1, "count"), probe.step(2, "count"), probe.step(3, "odd", does="error")))
    assert told(hooks) == ["run.review", "step.waiting", "step.unknown"]
    assert [body["data"]["steps"] for body in hooks.verified] == [[], [1, 2], [3]]


def test_a_replan_is_told_and_an_edit_under_review_is_not(operator, hooks, probe):
    run = operator.submit(READ)
    operator.edit(run, plan(probe.unmet(1, "hold")))
    operator.approve(run)
    assert told(hooks) == ["run.review"] * 2
    assert [body["data"]["version"] for body in hooks.verified] == [1, 3]


def test_a_pause_is_told_only_if_no_person_made_it(operator, hooks):
    operator.act(operator.start(READ), "pause")
    dying = operator.start(READ)
    Run.objects.filter(pk=dying).update(crashes=MAX_CRASHES, lease_until=timezone.now())
    claim(dying, to_plan=False)
    assert told(hooks) == ["run.review", "run.review", "run.paused"]
    assert hooks.verified[-1]["data"]["id"] == dying


def test_people_are_not_called_to_what_is_already_done(operator, mailbox, probe, policy):
    policy(tools='confirm = ["count"]')
    run = operator.execute(plan(probe.step(1, "count")))["id"]
    operator.decide(run, 1, "confirm")
    send_to("1")
    assert (mailbox.subjects, Notice.objects.count()) == ([f"Run {run} succeeded"], 0)


def test_a_change_that_is_rolled_back_tells_nobody(operator, hooks):
    with transaction.atomic():
        operator.submit(READ)
        transaction.set_rollback(True)
    assert told(hooks) == []


def test_with_nothing_to_tell_a_turn_makes_no_query(operator, configure, django_assert_num_queries):
    run = Run.objects.get(pk=operator.submit(READ))
    with django_assert_num_queries(0):
        outbox.queue_notices(run, [Event(kind="plan.proposed", at=run.status_since)])
        configure(notify_urls=["json://127.0.0.1"])
        outbox.queue_notices(run, [Event(kind="step.succeeded", at=timezone.now())])


@threaded
def test_a_target_that_hangs_holds_up_neither_runs_nor_other_targets(operator, hooks, mailbox):
    hooks.is_open.clear()
    run = operator.submit(READ)
    wait_for(lambda: send_notices() or (hooks.requests and mailbox.mails))
    assert operator.approve(run)["status"] == "succeeded"
    wait_for(lambda: send_notices() or len(mailbox.mails) == 2)
    assert len(hooks.requests) == 1
    hooks.is_open.set()
    wait_for(lambda: send_notices() or not Notice.objects.exists())
    for sender in sending._senders.values():
        sender.join()
    assert told(hooks) == ["run.review", "run.succeeded"]


def test_a_target_that_never_answers_is_tried_again(operator, configure, monkeypatch, log):
    monkeypatch.setattr(targets, "_WEBHOOK_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(webhook_url=f"http://127.0.0.1:{silent.getsockname()[1]}", webhook_secret=SECRET)
        operator.submit(READ)
        send_to("webhook")
    assert (Notice.objects.get().tries, "Timeout" in log()) == (1, True)


@pytest.mark.slow
@threaded
def test_several_hosts_send_each_notice_once(operator, hooks):
    runs = [operator.submit(READ) for _ in range(8)]

    def host(_):
        with closing(connection):
            send_to("webhook")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(host, range(4)))
    assert sorted(body["data"]["id"] for body in hooks.verified) == runs


def test_a_notice_whose_sender_died_is_sent_when_its_claim_lapses(operator, hooks):
    operator.submit(READ)
    outbox.claim_notice("webhook")
    assert told(hooks) == []
    make_due()
    assert told(hooks) == ["run.review"]


def test_old_notices_are_cleared_also_for_a_target_that_is_gone(operator, hooks, configure, log):
    old, new = operator.submit(READ), operator.submit(READ)
    Notice.objects.filter(run=old).update(at=timezone.now() - outbox.LIFETIME - timedelta(seconds=1))
    configure(webhook_url="")
    send_notices()
    assert ([notice.run_id for notice in Notice.objects.all()], "gave up on 1" in log()) == ([new], True)


def test_no_url_reaches_the_log_and_no_url_or_task_the_outbox(operator, hooks, mailbox, configure, log):
    mailbox.refusal, hooks.statuses = f"550 No {HIDDEN} here", [403, 403]
    configure(notify_urls=[mailbox.url, hooks.url.replace("http", "json"), f"nope://{HIDDEN}", HIDDEN])
    operator.submit(READ, task="Private words")
    for address in sending.every_address():
        send_to(address.name)
    assert len(log().splitlines()) == 5
    stored = str(list(Notice.objects.filter(tries=1).values()))
    assert (HIDDEN.lower() in (log() + stored).lower(), "Private" in stored) == (False, False)
    assert (stored.count("run.review"), "error=403" in log()) == (5, True)


FAULTS = {
    "unknown service": ({"notify_urls": ["json://localhost", f"nope://{HIDDEN}"]}, "URL 2 of AGENTUI_NOTIFY"),
    "half a URL": ({"notify_urls": [f"slack://{HIDDEN}"]}, "URL 1 of AGENTUI_NOTIFY"),
    "broken URL": ({"notify_urls": [f"mailto://[{HIDDEN}:x"]}, "URL 1 of AGENTUI_NOTIFY"),
    "commas": ({"notify_urls": [f"json://localhost/{HIDDEN},json://localhost"]}, "Put a space"),
    "no scheme": ({"webhook_url": f"example.com/{HIDDEN}", "webhook_secret": SECRET}, "AGENTUI_WEBHOOK_URL must"),
    "bad port": ({"webhook_url": f"http://localhost:{HIDDEN}", "webhook_secret": SECRET}, "AGENTUI_WEBHOOK_URL must"),
    "no secret": ({"webhook_url": "http://localhost"}, "without AGENTUI_WEBHOOK_SECRET"),
    "short secret": ({"webhook_url": "http://localhost", "webhook_secret": HIDDEN}, "24 bytes"),
    "not base64": ({"webhook_url": "http://localhost", "webhook_secret": f"{HIDDEN} é" * 5}, "base64"),
    "no address": ({"webhook_secret": SECRET}, "AGENTUI_WEBHOOK_URL is not"),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_bad_setting_is_named_without_its_value(configure, case, log):
    changes, words = FAULTS[case]
    configure(**changes)
    [fault] = notification_faults()
    assert (words in fault, HIDDEN in fault + log()) == (True, False)


def test_good_settings_have_no_fault_and_checking_them_sends_nothing(hooks, mailbox):
    assert (notification_faults(), hooks.requests, mailbox.mails) == ([], [], [])


def test_a_webhook_is_never_sent_unsigned_and_waits_for_its_secret(operator, hooks, configure):
    configure(webhook_secret="")
    operator.submit(READ)
    assert told(hooks) == []
    configure(webhook_secret=SECRET)
    make_due()
    assert told(hooks) == ["run.review"]
