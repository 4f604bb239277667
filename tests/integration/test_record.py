import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db import IntegrityError, connection, transaction

from runs.actions import decisions
from runs.audit import triggers
from runs.audit.proof import text_hash
from runs.audit.verify import verify_chain
from runs.models import Chain, Content, Event, Run
from tests.support.helpers import plan, step
from tests.support.inline import refusal
from tests.support.postgres import sqlite_only

READ = step(1, "read_file", path="README.md")


@pytest.fixture
def events(operator):
    """Submitted, proposed | approved, started | step started | step succeeded, run succeeded."""
    return Event.objects.filter(chain__run=operator.execute(plan(READ))["id"])


def first_bad():
    fault = verify_chain(Chain.objects.get(run__isnull=False))
    return fault and (fault.seq, fault.reason)


def test_promise_6_every_change_has_its_event_and_its_actor(requester, operator):
    run = requester.submit(plan(READ))
    edited = plan(READ, step(2, "write_file", path="reports/a.md", content="${steps.1}"))
    requester.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": edited})
    operator.act(run, "approve", version=2)
    decisions.decide(operator.person, run, 2, 1, decisions.Decision.CONFIRM)
    operator.act(run, "cancel")
    assert [(event["kind"], event["actor"], event["via"]) for event in operator.events(run)] == [
        *((kind, "requester", "token") for kind in ("run.submitted", "plan.proposed", "plan.edited")),
        *((kind, "operator", "token") for kind in ("plan.approved", "run.started")),
        *((kind, "system", "system") for kind in ("step.started", "step.succeeded", "step.waiting", "run.waiting")),
        ("step.confirmed", "operator", "page"),
        *((kind, "operator", "token") for kind in ("run.cancelled", "step.cancelled")),
    ]
    assert first_bad() is None


def test_promise_6_a_change_whose_event_cannot_be_written_does_not_happen(operator, monkeypatch):
    run = operator.submit(plan(READ))
    monkeypatch.setattr("runs.models.Event.objects.bulk_create", lambda events: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        decisions.cancel(operator.person, run)
    assert (Run.objects.get().status, first_bad()) == ("review", None)


def test_free_text_stays_out_of_the_chain(operator):
    run = operator.submit(plan(READ), task="Private words")
    operator.act(run, "approve", version=1, comment="Private remark")
    bodies = " ".join(Event.objects.values_list("body", flat=True))
    assert [text for text in ("Private", "README") if text in bodies] == []


def test_a_changed_event_is_named(events):
    events.filter(seq=3).update(body=events.get(seq=3).body.replace("operator", "admin"))
    assert first_bad() == (3, "it was changed")


@pytest.mark.parametrize(
    ("seq", "found"),
    [(4, (4, "it is not signed by the trusted key")), (3, (4, "it does not follow the event before it"))],
)
def test_a_changed_event_with_a_new_hash_is_found_by_the_end_of_its_transaction(events, seq, found):
    body = events.get(seq=seq).body.replace('"version":1', '"version":2')
    events.filter(seq=seq).update(body=body, hash=text_hash(body))
    assert first_bad() == found


@pytest.mark.parametrize("body", ["[]", "{", json.dumps({"chain": "run-1"})])
def test_what_is_no_event_is_named(events, body):
    events.filter(seq=2).update(body=body, hash=text_hash(body))
    assert first_bad() == (2, "it is not an event")


def test_a_changed_column_is_named(events):
    events.filter(seq=3).update(actor="admin")
    assert first_bad() == (3, "its time, actor or kind was changed")


@pytest.mark.parametrize("removed", [[1], [4], [7], [5, 6, 7], range(1, 8)])
def test_a_removed_event_or_a_cut_tail_is_named(events, removed):
    events.filter(seq__in=removed).delete()
    assert first_bad() == (removed[0], "it is missing")


def test_swapped_events_are_named(events):
    for before, after in ((3, 99), (4, 3), (99, 4)):
        events.filter(seq=before).update(seq=after)
    assert first_bad() == (3, "it does not follow the event before it")


def test_a_head_that_was_moved_back_is_found(events):
    Chain.objects.exclude(run=None).update(**events.values("seq", "hash", "signature").get(seq=4))
    assert first_bad() == (5, "it lies beyond the chain's signed head")


def test_changed_or_removed_content_is_named(events):
    Content.objects.filter(pk=events.get(seq=6).fields["content"]["output"]).update(body='"other"')
    assert first_bad() == (6, "its output was changed")
    Content.objects.filter(pk=events.get(seq=3).fields["content"]["policy"]).delete()
    assert first_bad() == (3, "its policy was removed")


@sqlite_only  # PostgreSQL does not store the longer salt
def test_content_cannot_be_hidden_in_its_salt(events):
    task = Run.objects.get().task
    Content.objects.filter(pk=task.pk).update(salt=task.salt + task.body[:3], body=task.body[3:])
    assert first_bad() == (1, "its task was changed")


def test_another_key_is_not_trusted(events):
    fault = verify_chain(events.first().chain, Ed25519PrivateKey.generate().public_key())
    assert (fault.seq, fault.reason) == (2, "it is not signed by the trusted key")


def test_nothing_is_added_to_a_forged_head(operator):
    run = operator.submit(plan(READ))
    Chain.objects.filter(run=run).update(hash="0" * 64)
    assert refusal(operator.post(run, "approve", version=1)) == (409, "broken_record")


@sqlite_only  # test_postgres.py tries PostgreSQL's triggers
@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE runs_event SET actor = 'x'",
        "DELETE FROM runs_event",
        "INSERT OR REPLACE INTO runs_event SELECT * FROM runs_event LIMIT 1",
        "REPLACE INTO runs_event (chain_id, seq, body, at, actor, kind, hash, signature) "
        "SELECT chain_id, seq, '', at, actor, kind, hash, signature FROM runs_event LIMIT 1",
    ],
)
def test_the_database_refuses_changes_to_events(operator, statement):
    triggers.install()
    operator.execute(plan(READ))
    with pytest.raises(IntegrityError, match="cannot be changed"), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(statement)
    assert first_bad() is None
