import html
import os
import re
import shlex

import pytest
import schemathesis
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_finished, request_started
from django.db import close_old_connections, transaction
from django.test import Client
from django.utils.html import escape
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from runs.api.urls import api
from tests.support.helpers import plan, step

DOCUMENT = api.get_openapi_schema(path_prefix="/api/v1/")
CALLS = [(method.upper(), path) for path, calls in DOCUMENT["paths"].items() for method in calls]
SEARCH = step(1, "tree_search", problem={"kind": "game24", "numbers": [4, 9, 10, 13]})
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "12"))  # for each call


@pytest.fixture
def described():
    """The description as it is served, bound to the product in this process."""
    # As Django's own test client does, so that a request leaves the test's transaction open.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    yield schemathesis.openapi.from_wsgi("/api/v1/openapi.json", WSGIHandler())
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.fixture
def runs(admin, policy, probe):
    """One under review, one that waits for a confirmation, one that is running, and one that has ended."""
    policy(tools='confirm = ["count"]')
    ended = admin.execute(plan(step(1, "read_file", path="README.md")))["id"]
    waiting = admin.execute(plan(probe.step(1, "count")))["id"]
    return [admin.submit(plan(SEARCH)), waiting, admin.start(plan(SEARCH)), ended]


@pytest.mark.slow
def test_schemathesis_finds_no_500_and_no_answer_that_is_not_described(admin, runs, described):
    checks = [
        schemathesis.checks.not_a_server_error,
        schemathesis.checks.status_code_conformance,
        schemathesis.checks.response_schema_conformance,
    ]
    answered = set()
    for method, path in CALLS:
        cases = st.one_of(described[path][method].as_strategy(generation_mode=mode) for mode in GenerationMode)

        @seed(5)
        @settings(
            max_examples=EXAMPLES,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, st.sampled_from([*runs, None]), st.booleans())
        def fuzz(case, run, is_current):
            # Left to chance, nearly every call would name a run that is not there, or a stale version.
            if run and "run_id" in case.path_parameters:
                case.path_parameters |= {"run_id": run} | ({"step": 1} if "{step}" in case.path else {})
            if is_current and isinstance(case.body, dict):
                case.body |= {name: 1 for name in ("version", "attempt") if name in case.body}
            with transaction.atomic():
                answer = case.call_and_validate(headers={"Authorization": f"Bearer {admin.token}"}, checks=checks)
                transaction.set_rollback(True)
            answered.add(answer.status_code)

        fuzz()
    assert answered >= {200, 201, 404, 409, 422}


def test_the_description_is_valid_and_covers_the_key_the_token_and_the_errors(db, described):
    described.validate()
    submit = DOCUMENT["paths"]["/api/v1/runs"]["post"]
    assert [(each["in"], each["name"]) for each in submit["parameters"]] == [("header", "Idempotency-Key")]
    assert "Idempotency-Key" in submit["responses"][409]["description"]
    assert "agentui token" in DOCUMENT["components"]["securitySchemes"]["BearerToken"]["description"]
    names = [DOCUMENT["paths"][path][method.lower()]["operationId"] for method, path in CALLS]
    assert len(set(names)) == len(names)


def test_the_reference_needs_no_token_shows_every_call_and_links_only_to_what_is_there(db):
    page = " ".join(Client().get("/api/v1/docs").text.split())
    assert [call for call in CALLS if f">{call[0]}</span> <code>{escape(call[1])}<" not in page] == []
    links = re.findall(r'(?:href|src)="([^"]*)"', page)
    assert [link for link in links if not re.match(r"#|/(?!/)", link)] == []
    assert [link for link in links if link.startswith("#") and f'id="{link[1:]}"' not in page] == []


def test_each_example_in_the_reference_is_a_request_that_the_api_can_read(admin):
    page = html.unescape(Client().get("/api/v1/docs").text)
    examples = [shlex.split(text.replace("\\\n", "")) for text in re.findall(r">(curl .*?)</pre>", page, re.DOTALL)]
    assert len(examples) == len(CALLS)
    for words in examples:
        method = words[2] if words[1] == "-X" else "GET"
        address = next(word for word in words if "/api/v1" in word).partition("/api/v1")[2]
        answer = admin.request(method, address, words[-1] if "-d" in words else None)
        assert answer.status_code < 300 or answer.json()["code"] not in ("invalid_request", "unreadable_body"), words
