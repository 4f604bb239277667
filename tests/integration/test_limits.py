import json

import pytest
from django.db import connection

from tests.support.capped import capped
from tests.support.inline import refusal

pytestmark = pytest.mark.slow
BODIES = {
    "task": (lambda: json.dumps({"task": "x" * 7_000_000}), "task_too_long"),
    "plan": (lambda: json.dumps({"task": "t", "plan": [{"args": {"a": "x" * 7_000_000}}]}), "plan_too_large"),
    "values": (lambda: '{"task": "t", "plan": [{"args": {"a": [' + "[]," * 2_500_000 + "0]}}]}", "plan_too_large"),
    "steps": (lambda: '{"task": "t", "plan": [' + "{}," * 2_500_000 + "{}]}", "plan_too_large"),
    "depth": (lambda: '{"task": "t", "plan": ' + "[" * 7_000_000, "too_large"),
    "body": (lambda: " " * 20_000_000, "too_large"),
}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("name", BODIES)
def test_the_api_refuses_the_largest_body_past_each_limit(operator, name):
    body, code = BODIES[name]
    connection.close()  # two processes cannot share one
    assert capped(lambda: refusal(operator.request("POST", "/runs", body()))) == (413, code)
