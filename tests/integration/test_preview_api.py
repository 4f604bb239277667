"""Previews through the API."""

import pytest

from tests.support.helpers import plan, step
from tests.support.inline import refusal, statuses, work
from tests.support.previews import tree

CHANGE = plan(
    step(1, "edit_file", path="reports/a.md", old="old", new="new"),
    step(2, "move_file", path="reports/b.md", to="reports/c.md"),
    step(3, "delete_file", path="reports/d.md"),
    step(4, "read_file", 1, path="reports/a.md"),
    step(5, "write_file", path="reports/e.md", content="${steps.4}"),
    step(6, "wait", 5, seconds=0),
)


@pytest.fixture(autouse=True)
def reports(home, policy):
    policy()
    (folder := home.workspace / "reports").mkdir()
    for name, text in {"a.md": "old\n", "b.md": "moves\n", "d.md": "goes\n"}.items():
        (folder / name).write_text(text)
    return folder


def submitted(member, given=CHANGE):
    return member.call("POST", "/runs", {"task": "A task", "plan": given, "preview": True})


def ready(member, given=CHANGE):
    run = submitted(member, given)["id"]
    work()
    return member.run(run)


def test_a_preview_shows_its_changes_and_approving_its_hash_applies_them(operator, reports):
    before, run = tree(reports), submitted(operator)
    assert (run["status"], run["preview"]["status"], run["preview"]["hash"]) == ("planning", "running", None)
    work()
    run = operator.run(run["id"])
    preview = run["preview"]
    assert statuses(run) == ["review", *["pending"] * 6]
    assert statuses(preview) == ["ready", *["succeeded"] * 5, "pending"]
    assert preview["steps"][4]["resolved_args"]["content"] == preview["steps"][3]["output"] == "new\n"
    assert [(each["path"], each["change"], each["from"]) for each in preview["changes"]] == [
        ("reports/a.md", "modified", None),
        ("reports/c.md", "renamed", "reports/b.md"),
        ("reports/d.md", "deleted", None),
        ("reports/e.md", "added", None),
    ]
    assert "-old\n+new\n" in preview["changes"][0]["diff"]
    assert (run["changes"], run["hidden"], tree(reports)) == ([], None, before)
    run = operator.approve(run["id"], preview=preview["hash"])
    assert (run["status"], run["changes"]) == ("succeeded", preview["changes"])
    assert {path.name: path.read_text() for path in reports.iterdir()} == {
        "a.md": "new\n",
        "c.md": "moves\n",
        "e.md": "new\n",
    }


def test_a_run_is_previewed_only_when_asked_and_stays_under_review(operator):
    run = operator.submit(CHANGE)
    assert operator.run(run)["preview"] is None
    asked = operator.request("POST", f"/runs/{run}/preview").json()
    assert (asked["status"], asked["preview"]["status"]) == ("review", "running")
    work()
    preview = operator.run(run)["preview"]
    assert preview["status"] == "ready"
    assert operator.act(run, "preview", version=1)["preview"] == preview
    assert refusal(operator.post(run, "preview", version=2)) == (409, "stale_version")


def test_only_the_ready_previews_hash_is_approved(operator, reports):
    run, before = submitted(operator)["id"], tree(reports)
    work()
    first = operator.run(run)["preview"]["hash"]
    operator.edit(run, plan(*CHANGE["steps"][:1]))
    assert refusal(operator.post(run, "approve", version=2, preview=first)) == (409, "stale_preview")
    work()
    for wrong in (first, "", "0" * 64):
        assert refusal(operator.post(run, "approve", version=2, preview=wrong)) == (409, "stale_preview")
    assert (operator.run(run)["status"], tree(reports)) == ("review", before)


def test_a_preview_whose_file_has_changed_is_stale(operator, reports):
    run = ready(operator)
    (reports / "a.md").write_text("an old one\n")
    assert operator.run(run["id"])["preview"]["status"] == "stale"
    assert refusal(operator.post(run["id"], "approve", version=1, preview=run["preview"]["hash"])) == (409, "drift")


def test_a_failed_preview_says_why(operator):
    preview = ready(operator, plan(step(1, "edit_file", path="reports/a.md", old="absent", new="")))["preview"]
    assert statuses(preview) == ["failed", "failed"]
    assert "is not in" in preview["steps"][0]["error"]


def test_a_run_with_no_preview_has_its_changes_too(operator):
    run = operator.execute(plan(*CHANGE["steps"][:1]))
    assert (run["preview"], [each["path"] for each in run["changes"]]) == (None, ["reports/a.md"])


def test_lists_carry_no_outputs_or_diffs(operator):
    run = ready(operator, plan(step(1, "read_file", path="reports/d.md"), CHANGE["steps"][2] | {"depends_on": [1]}))
    for _ in ("under review", "applied"):
        listed = operator.request("GET", "/runs")
        assert "goes" in operator.request("GET", f"/runs/{run['id']}").text
        assert "goes" not in listed.text
        assert statuses(listed.json()["items"][0]["preview"]) == ["ready", "succeeded", "succeeded"]
        operator.post(run["id"], "approve", version=1, preview=run["preview"]["hash"])
        work()


def test_what_cannot_be_previewed_is_refused(operator, policy):
    body = {"task": "A task", "plan": CHANGE, "preview": True, "execute": False}
    assert refusal(operator.request("POST", "/runs", body)) == (422, "no_previews")
    assert refusal(operator.request("POST", "/runs", {"task": "A task", "preview": "yes"})) == (422, "invalid_request")
    policy('preview = "off"')
    run = submitted(operator)
    assert (run["status"], run["preview"]) == ("review", None)
    assert refusal(operator.post(run["id"], "preview")) == (409, "no_previews")


def test_a_requesters_task_waits_until_someone_else_starts_it(requester, operator):
    run = requester.call("POST", "/runs", {"task": "Explain src/config.py", "preview": True})
    assert (run["status"], run["version"]) == ("waiting", None)
    assert refusal(requester.post(run["id"], "preview")) == (403, "forbidden")
    run = operator.act(run["id"], "preview")
    assert (run["status"], run["preview"]["status"]) == ("review", "ready")
    assert [event["actor"] for event in operator.events(run["id"], "preview.requested")] == ["operator"]
