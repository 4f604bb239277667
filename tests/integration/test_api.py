import hashlib
import json
import re

import pytest
import rfc8785
from django.db import connection
from django.test import Client

from runs.models import Run, Token, User
from tests.support.helpers import plan, step
from tests.support.inline import Member, refusal
from tests.support.messages import KEY

READ = plan(step(1, "read_file", path="README.md"))
# Each call, and its statuses for the run's requester, another requester, an auditor, an operator and an admin.
CALLS = {
    "POST /runs": ({"task": "t"}, [201, 201, 403, 201, 201]),
    "GET /runs": (None, [200] * 5),
    "GET /runs/ID": (None, [200, 404, 200, 200, 200]),
    "GET /runs/ID/events": (None, [200, 404, 200, 200, 200]),
    "PUT /runs/ID/plan": ({"version": 1, "plan": plan(step(1, "list_files"))}, [200, 404, 403, 200, 200]),
    "POST /runs/ID/cancel": (None, [200, 404, 403, 200, 200]),
    "POST /runs/ID/approve": ({"version": 1}, [403, 404, 403, 200, 200]),
    "POST /runs/ID/reject": ({"version": 1}, [403, 404, 403, 200, 200]),
    "POST /runs/ID/revise": ({"version": 1, "comment": "c"}, [403, 404, 403, 200, 200]),
    "POST /runs/ID/steps/1/decision": ({"attempt": 1, "decision": "confirm"}, [403, 404, 403, 200, 200]),
}


def stored_text():
    with connection.cursor() as cursor:
        tables = connection.introspection.table_names(cursor)
        return str([cursor.execute(f"SELECT * FROM {table}").fetchall() for table in tables])


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_each_role_may_do_just_its_share(requester, auditor, operator, admin, policy, call):
    policy(tools='confirm = ["read_file"]')
    (method, path), (body, expected) = call.split(), CALLS[call]
    answers = []
    for member in (requester, Member("other", "requester"), auditor, operator, admin):
        run = requester.submit(READ)
        if "decision" in path:
            admin.act(run, "approve", version=1)
        before = admin.events(run)
        answers.append(member.request(method, path.replace("ID", str(run)), body).status_code)
        assert answers[-1] < 300 or admin.events(run) == before
    assert answers == expected


def test_every_call_needs_a_token_and_a_session_is_none(operator):
    run = operator.submit(READ)
    for call in CALLS:
        method, path = call.replace("ID", str(run)).split()
        for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer \0é"}):
            assert refusal(operator.pages.generic(method, f"/api/v1{path}", headers=headers)) == (401, "unauthorized")


def test_a_token_follows_its_users_role_and_dies_with_the_account(operator):
    User.objects.update(role="auditor")
    assert refusal(operator.request("POST", "/runs", {"task": "t"})) == (403, "forbidden")
    User.objects.update(is_active=False)
    assert refusal(operator.request("GET", "/runs")) == (401, "unauthorized")


def test_a_token_needs_no_csrf_cookie(operator):
    client = Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {operator.token}"})
    assert client.post("/api/v1/runs", {"task": "t"}, content_type="application/json").status_code == 201


@pytest.mark.parametrize(
    ("method", "path", "expected"),
    [
        ("GET", "/runs/99", (404, "not_found")),
        ("GET", "/nothing", (404, "not_found")),
        ("DELETE", "/runs/1", (405, "wrong_method")),
        ("GET", "/runs?status=asleep", (422, "invalid_request")),
        ("GET", "/runs?limit=0", (422, "invalid_request")),
    ],
)
def test_errors_have_a_code_and_a_message(operator, method, path, expected):
    assert refusal(operator.request(method, path)) == expected


def test_a_run_has_the_documented_form(operator):
    run = operator.execute(READ)
    assert run["plan_hash"] == hashlib.sha256(rfc8785.dumps(run["plan"])).hexdigest()
    assert (run["version"], run["replans"], run["findings"], run["error"]) == (1, 0, [], None)
    [done] = run["steps"]
    assert done.items() >= (READ["steps"][0] | {"attempt": 1, "output": run["result"], "error": None}).items()
    for moment in (done["started_at"], done["finished_at"]):
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}\+00:00", moment)


def test_openapi_describes_every_call(operator):
    paths = operator.call("GET", "/openapi.json")["paths"]
    described = {f"{method.upper()} {path.removeprefix('/api/v1')}" for path in paths for method in paths[path]}
    assert {call.replace("ID", "{run_id}").replace("/1/", "/{step}/") for call in CALLS} <= described


@pytest.mark.parametrize("body", [{"task": "t"}, {"task": "t", "plan": READ}])
def test_an_idempotency_key_makes_one_run_for_each_person(operator, admin, body):
    key = {"Idempotency-Key": "once"}
    first, again, other = (m.request("POST", "/runs", body, **key).json()["id"] for m in (operator, operator, admin))
    assert first == again != other
    for change in ({"task": "u"}, {"execute": False}, {"plan": plan()}):
        assert refusal(operator.request("POST", "/runs", body | change, **key)) == (409, "key_reused")
    assert Run.objects.count() == 2


def test_runs_are_filtered_and_paged_newest_first(requester, operator):
    a, b, c, d = (member.submit(READ) for member in (requester, operator, operator, operator))
    operator.post(c, "cancel")

    def listed(member, query=""):
        page = member.call("GET", f"/runs?{query}")
        return [run["id"] for run in page["items"]], page["count"]

    assert listed(operator, "limit=2&offset=1") == ([c, b], 4)
    assert listed(operator, "status=review&requester=operator") == ([d, b], 2)
    assert listed(operator, "offset=9") == ([], 4)
    assert listed(requester) == ([a], 1)


def test_events_can_be_read_from_a_number_on(operator):
    run = operator.execute(READ)["id"]
    events = operator.events(run)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert operator.call("GET", f"/runs/{run}/events?after=2")["items"] == events[2:]


def test_only_the_hash_of_a_token_is_stored(operator):
    assert Token.objects.get().digest == hashlib.sha256(operator.token.encode()).hexdigest()
    assert operator.token not in stored_text()


def test_known_secrets_are_masked_wherever_they_come_from(operator, claude, home, settings):
    secrets = f"{KEY} {settings.SECRET_KEY} {operator.token}"
    (home.workspace / "README.md").write_text(secrets)
    claude.will(plan(*READ["steps"], step(2, "synthesize", 1, instruction=secrets)), secrets)
    run = operator.act(operator.submit(task=secrets), "approve", version=1, comment=secrets)
    assert run["task"] == run["steps"][0]["output"] == run["result"] == "[secret] [secret] [secret]"
    seen = stored_text() + json.dumps(claude.requests)
    assert [secret for secret in secrets.split() if secret in seen] == []
