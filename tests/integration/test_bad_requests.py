import json

import pytest

from runs.models import Run
from tests.support.helpers import plan, step
from tests.support.inline import refusal, work

pytestmark = pytest.mark.usefixtures("sound_record")
READ = plan(step(1, "read_file", path="README.md"))
ODD_TEXT = ['"a\\u0000b"', '"\\ud800"']
ODD_VALUES = [*ODD_TEXT, str(2**63), str(-(10**30)), "9" * 5000, "1e999", "NaN", "null", "[]", "{}", "true"]


def nested(levels):
    return [nested(levels - 1)] if levels else 0


SUBMISSIONS = {
    "empty task": ({"task": " \n"}, 422, "empty_task"),
    "long task": ({"task": "é" * 20_001}, 413, "task_too_long"),
    "no task": ({}, 422, "invalid_request"),
    "no body": (None, 422, "invalid_request"),
    "misspelt field": ({"task": "t", "exceute": False}, 422, "invalid_request"),
    "execute as text": ({"task": "t", "execute": "false"}, 422, "invalid_request"),
    "cut-off body": ('{"task": "t"', 422, "unreadable_body"),
    "binary body": (b"\0\1\2\xff", 422, "unreadable_body"),
    "list as body": ("[]", 422, "unreadable_body"),
    "repeated key": ('{"task": "t", "plan": {"steps": [], "steps": []}}', 422, "unreadable_body"),
    "huge body": (" " * 8_000_001, 413, "too_large"),
    "bottomless body": ("[" * 100_000, 413, "too_large"),
    "cut-off plan": ({"task": "t", "plan": '{"steps": [{"id": 1'}, 422, "unreadable_plan"),
    "empty plan": ({"task": "t", "plan": ""}, 422, "unreadable_plan"),
    "large plan": ({"task": "t", "plan": plan(step(1, "search", query="x" * 1_000_000))}, 413, "plan_too_large"),
    "long plan": ({"task": "t", "plan": [{"tool": "wait"}] * 1001}, 413, "plan_too_large"),
    "deep plan": ({"task": "t", "plan": plan(step(1, "wait", seconds=nested(32)))}, 413, "plan_too_large"),
}


@pytest.mark.parametrize("case", SUBMISSIONS)
def test_a_bad_submission_is_refused_and_leaves_no_run(operator, case):
    body, status, code = SUBMISSIONS[case]
    assert refusal(operator.request("POST", "/runs", body)) == (status, code)
    assert not Run.objects.exists()


def test_the_longest_task_is_kept_whole(operator):
    assert operator.run(operator.submit(READ, task="é" * 20_000))["task"] == "é" * 20_000


def test_a_refused_comment_changes_nothing(operator):
    run = operator.submit(READ)
    for action in ("approve", "reject", "revise"):
        assert refusal(operator.post(run, action, version=1, comment="x" * 20_001)) == (413, "comment_too_long")
    assert operator.kinds(run) == ["run.submitted", "plan.proposed"]


def spoilt(value):
    """Copies of the value in which one part, or a new key, is `@`."""
    yield "@"
    if isinstance(value, dict):
        yield value | {"@": 1}
        yield from (value | {key: part} for key, item in value.items() for part in spoilt(item))
    elif isinstance(value, list):
        yield from ([part] for part in spoilt(value[0]))


def assert_answered(response, sent):
    assert response.status_code < 300 or refusal(response)[0] in (404, 409, 413, 422), sent[:300]


FULL_PLAN = plan(step(1, "read_file", 1, path="README.md") | {"expect": {"contains": "a"}}, result=1, explanation="e")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/runs", {"task": "t", "plan": FULL_PLAN, "execute": True}),
        ("PUT", "/runs/ID/plan", {"version": 1, "plan": "[]"}),
        ("POST", "/runs/ID/approve", {"version": 1, "comment": "c", "override": "o"}),
        ("POST", "/runs/ID/reject", {"version": 1, "comment": "c"}),
        ("POST", "/runs/ID/revise", {"version": 1, "comment": "c"}),
        ("POST", "/runs/ID/cancel", {"comment": "c"}),
        ("POST", "/runs/ID/steps/1/decision", {"attempt": 1, "decision": "skip", "comment": "c"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_odd_value_anywhere_in_a_body_breaks_the_server(admin, policy, method, path, body):
    policy(tools='confirm = ["read_file"]')
    run = None
    for marked in spoilt(body):
        for odd in ODD_VALUES:
            run = run or (admin.execute(READ)["id"] if "decision" in path else admin.submit(READ))
            sent = json.dumps(marked).replace('"@"', odd)
            response = admin.request(method, path.replace("ID", str(run)), sent)
            assert_answered(response, sent)
            if response.status_code < 300 and "ID" in path:
                run = None
    work()


@pytest.mark.parametrize("odd", ["%00", "%ED%A0%80", str(2**63), str(-(2**64)), "9" * 5000], ids=lambda odd: odd[:20])
def test_no_odd_value_in_an_address_or_a_header_breaks_the_server(operator, odd):
    run = operator.submit(READ)
    queries = (f"/runs?{name}={odd}" for name in ("status", "requester", "limit", "offset"))
    for path in (f"/runs/{odd}", f"/runs/{run}/events?after={odd}", *queries):
        assert_answered(operator.request("GET", path), path)
    for path in (f"/runs/{odd}/steps/1/decision", f"/runs/{run}/steps/{odd}/decision"):
        assert_answered(operator.request("POST", path, {"attempt": 1, "decision": "skip"}), path)
    assert operator.request("POST", "/runs", {"task": "t"}, **{"Idempotency-Key": f"{odd}\0\udc80"}).status_code == 201


@pytest.mark.parametrize("odd", ODD_TEXT)
def test_a_task_with_odd_text_is_planned(operator, odd):
    assert operator.run(operator.submit(task=f"Summarise README.md {json.loads(odd)}"))["status"] == "review"
