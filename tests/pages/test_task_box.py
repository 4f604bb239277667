import json
import re
from dataclasses import replace
from html import escape

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from runs.models import Run
from tests.support.helpers import plan, step
from tests.support.inline import work

READ = plan(step(1, "read_file", path="README.md"))


def upload(data):
    return SimpleUploadedFile("plan.json", data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_uploaded_plan_goes_to_review(encoding, operator):
    answer = operator.pages.post("/runs/new", {"task": "Read", "file": upload(json.dumps(READ).encode(encoding))})
    assert operator.run(int(answer.url.rsplit("/", 1)[1]))["plan"] == READ


@pytest.mark.parametrize(
    ("form", "status", "cause"),
    [
        ({"task": " \r\n", "plan": "steps: []"}, 422, "The task is empty"),
        ({"task": "x" * 20_001}, 413, "20,001 characters; the limit is 20,000"),
        ({"task": "Read <it>", "plan": '{"steps": [{"id": 1'}, 422, "cut off at line 1"),
        ({"task": "Read", "plan": "steps: []", "empty": "1"}, 422, "only one of these"),
    ],
)
def test_bad_input_names_its_cause_and_keeps_what_was_typed(form, status, cause, operator):
    answer = operator.pages.post("/runs/new", form)
    assert (answer.status_code, cause in answer.text, Run.objects.count()) == (status, True, 0)
    assert all(escape(form.get(name, "")) in answer.text for name in ("task", "plan"))


def test_an_unreadable_upload_comes_back_as_text_to_fix(operator):
    answer = operator.pages.post("/runs/new", {"task": "Read", "file": upload(b'{"steps": [,]}')})
    assert escape('{"steps": [,]}') in answer.text
    assert "binary" in operator.pages.post("/runs/new", {"task": "Read", "file": upload(bytes(range(256)))}).text


@pytest.mark.slow
def test_each_example_does_what_it_says(operator):
    outcomes = []
    for index in range(len(operator.pages.get("/").context["examples"])):
        run = int(operator.pages.post("/runs/new", {"example": index}).url.rsplit("/", 1)[1])
        work()
        preview = Run.objects.get(pk=run).preview
        operator.pages.post(f"/runs/{run}/approve", {"version": 1} | ({"preview": preview.hash} if preview else {}))
        work()
        outcomes.append((operator.run(run)["status"], operator.run(run)["replans"]))
    assert outcomes == [
        ("review", 0),  # until its folder is allowed
        ("succeeded", 0),
        ("succeeded", 0),
        ("review", 0),
        ("review", 1),
        ("succeeded", 0),
        ("succeeded", 0),
    ]


def test_the_box_previews_unless_it_is_a_tree_search_or_the_policy_says_off(operator, home):
    def is_previewed(**form):
        operator.pages.post("/runs/new", {"task": "Make 24 from 4, 9, 10 and 13"} | form)
        return Run.objects.latest("pk").wants_preview

    assert re.search(r'name="preview"\s+checked', operator.pages.get("/").text)
    assert [is_previewed(preview="on"), is_previewed(), is_previewed(preview="on", mode="tree")] == [True, False, False]
    assert not re.search(r'name="preview"\s+checked', operator.pages.post("/runs/new", {"task": ""}).text)
    home.policy.write_text('preview = "off"\n[tools]\n')
    assert 'name="preview"' not in operator.pages.get("/").text
    assert not is_previewed(example=0)


def test_a_wrong_key_is_named_and_the_task_can_be_used_again(operator, claude, settings):
    settings.AGENTUI = replace(settings.AGENTUI, api_key="sk-ant-a-mistyped-key")
    run = operator.submit(task="My long task")
    assert "Check ANTHROPIC_API_KEY" in operator.pages.get(f"/runs/{run}").text
    assert "My long task" in operator.pages.get(f"/runs/new?from={run}").text


def test_an_auditor_has_no_task_box(auditor):
    assert "What should the agent do?" not in auditor.pages.get("/").text
    assert auditor.pages.post("/runs/new", {"task": "Read"}).status_code == 403
