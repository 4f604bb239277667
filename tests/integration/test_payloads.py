"""The `data` of every event has a declared shape."""

import json
import sqlite3
import tarfile
from contextlib import closing

import pytest
from pydantic import ValidationError

from runs.actions.change import system_change
from runs.audit.ledger import SYSTEM
from runs.models import Event, EventKind, payloads
from tests.support.helpers import ROOT


def record(kind, data):
    with system_change(SYSTEM) as ledger:
        ledger.record(kind, data)


def test_every_kind_of_event_has_a_shape():
    assert [kind for kind in EventKind if kind not in payloads.SHAPES] == [], "Declare it in runs/models/payloads.py."


def test_a_kind_with_no_shape_is_not_recorded(home, monkeypatch):
    monkeypatch.delitem(payloads.SHAPES, EventKind.RUN_WAITING)
    with pytest.raises(TypeError, match=r"run\.waiting has no shape"):
        record(EventKind.RUN_WAITING, None)


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ({"user": "ann"}, "token"),
        ({"user": "ann", "token": "1"}, "token"),
        ({"user": "ann", "token": True}, "token"),
        ({"user": "ann", "token": 1, "label": "Free text must not enter the chain"}, "label"),
    ],
)
def test_data_that_does_not_fit_its_shape_is_not_recorded(home, data, field):
    with pytest.raises(ValidationError) as raised:
        record(EventKind.TOKEN_CREATED, data)
    assert [error["loc"] for error in raised.value.errors()] == [(field,)]
    assert not Event.objects.filter(kind=EventKind.TOKEN_CREATED).exists()


def test_data_is_stored_as_given_and_read_with_its_defaults(home):
    record(EventKind.PASSWORD_SET, {"user": "ann"})
    event = Event.objects.get(kind=EventKind.PASSWORD_SET)
    assert '"data":{"user":"ann"},' in event.body
    assert event.payload(payloads.PasswordData) == payloads.PasswordData(user="ann", removed=False)
    assert event.payload(payloads.UserData).user == "ann"


@pytest.mark.parametrize("kept", sorted((ROOT / "tests/fixtures").glob("stored-*.tar.gz")), ids=lambda file: file.name)
def test_the_events_of_each_release_fit_their_shapes(kept, tmp_path):
    with tarfile.open(kept) as archive:
        (tmp_path / "database").write_bytes(archive.extractfile("data/agentui.sqlite3").read())
    with closing(sqlite3.connect(tmp_path / "database")) as database:
        events = [json.loads(body) for (body,) in database.execute("SELECT body FROM runs_event")]
    assert len({event["kind"] for event in events}) > 20
    for event in events:
        payloads.check(EventKind(event["kind"]), event["data"])
