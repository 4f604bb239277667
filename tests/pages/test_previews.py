"""The page of a run that has a preview, its Files tab, and its approval in Audit."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from runs.actions import submitting
from runs.models import Run
from runs.web.presenters import files
from tests.support import pages
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import work
from tests.support.messages import KEY
from tests.support.previews import apply_preview, ask_for_preview, previewed, state_of
from tests.support.sandbox import require_sandbox

NOTES = "reports/notes.md"
EDIT = step(1, "edit_file", path=NOTES, old="quince", new="medlar")
HTMX = {"HX-Request": "true"}


@pytest.fixture
def notes(home):
    home.policy.write_text(ALL_TOOLS)
    path = home.workspace / NOTES
    path.parent.mkdir(exist_ok=True)
    path.write_text("Fruit\npick the quince\n")
    return path


def page(member, run, tab=""):
    answer = member.pages.get(f"/runs/{run}{tab}")
    assert answer.status_code == 200
    return answer


def said(member, run, tab=""):
    return pages.said(page(member, run, tab))


def shown_hash(member, run):
    return re.search(r'id="preview"[^>]*data-hash="(\w*)"', page(member, run).text)[1]


def digests(answer):
    return re.findall(r'data-digest="(\w+)"', answer.text)


def test_the_page_shows_the_change_and_its_button_applies_it(operator, notes):
    run = previewed(operator, plan(EDIT))
    assert "The preview worked: 1 file changes, +1 −1." in said(operator, run)
    assert "pick the <mark>medlar</mark>" in page(operator, run).text
    operator.pages.post(f"/runs/{run}/approve", {"version": 1, "preview": shown_hash(operator, run)})
    work()
    assert notes.read_text() == "Fruit\npick the medlar\n"
    assert "1 file changed in the workspace" in said(operator, run)
    approval = operator.events(run, "plan.approved")[0]["seq"]
    for address in (f"/runs/{run}/files", f"/audit/events/run-{run}/{approval}"):
        assert "pick the <mark>medlar</mark>" in operator.pages.get(address).text


@pytest.mark.parametrize("given", ["", "0" * 64])
def test_a_press_that_names_no_preview_or_another_approves_nothing(given, operator, notes):
    run = previewed(operator, plan(EDIT))
    assert operator.pages.post(f"/runs/{run}/approve", {"version": 1, "preview": given}).status_code == 409
    assert operator.run(run)["status"] == "review"


def test_a_plan_without_a_preview_offers_one_and_lists_say_when_it_runs(operator, notes, home):
    run = operator.submit(plan(EDIT))
    assert "Approve version 1 without a preview Preview" in said(operator, run)
    operator.pages.post(f"/runs/{run}/preview", {"version": 1})
    assert shown_hash(operator, run) == ""
    assert "The preview waits for a worker." in said(operator, run)
    assert "The plan waits for a worker to try it" in said(operator, run)
    assert "Trying the plan" not in said(operator, run)
    Run.objects.filter(pk=run).update(lease_until=timezone.now() + timedelta(minutes=1))
    assert "Trying the plan on a private copy" in said(operator, run)
    Run.objects.filter(pk=run).update(lease_until=None)
    assert all("Being previewed" in operator.pages.get(address).text for address in ("/", "/runs", f"/runs/{run}"))
    work()
    assert shown_hash(operator, run) == state_of(operator, run).preview.hash

    home.policy.write_text(f'preview = "off"\n{ALL_TOOLS}')
    assert 'id="run-preview"' not in page(operator, operator.submit(plan(EDIT))).text


def test_a_failed_preview_says_why_and_cannot_be_applied(operator, notes):
    run = previewed(operator, plan(EDIT, step(2, "edit_file", 1, path=NOTES, old="quince", new="pear")))
    assert "The preview failed at step 2" in said(operator, run)
    assert state_of(operator, run).preview.step(2).error.replace("`", "")[:20] in said(operator, run)
    assert (shown_hash(operator, run), 'id="approve"' in page(operator, run).text) == ("", False)


def test_the_record_gives_a_failed_steps_error_once(operator, notes):
    run = previewed(operator, plan(EDIT, step(2, "edit_file", 1, path=NOTES, old="quince", new="pear")))
    error = state_of(operator, run).preview.step(2).error.replace("`", "")[:20]
    assert said(operator, run, "/record").count(error) == 1


def test_the_side_panel_names_the_files_that_really_change_but_not_to_a_requester_before_approval(
    requester, operator, notes
):
    require_sandbox()
    replace = step(1, "replace_in_files", old="quince", new="medlar")
    run = previewed(requester, plan(replace, step(2, "run_command", 1, command="true")))
    ask_for_preview(operator, run)
    assert f"Changes {NOTES} Network" in said(operator, run)
    assert NOTES not in said(requester, run)
    assert "Changes what steps 1 and 2 turn out to change" in said(requester, run)
    assert "You will see the preview's changes here once it is approved" in said(requester, run, "/files")
    apply_preview(operator, run)
    assert f"Changes {NOTES} Network" in said(requester, run)


def test_an_edit_that_is_hidden_from_a_requester_is_not_described_to_them(requester, operator, notes):
    run = previewed(requester, task="Replace quince with medlar without the tests")
    ask_for_preview(operator, run)
    operator.edit(run, plan(EDIT))
    assert re.search(r"saved version 2: \w+ step 1", said(operator, run, "/record"))
    assert re.search(r"saved version 2(?!:)", said(requester, run, "/record"))


def test_a_stale_preview_says_what_moved(operator, notes):
    run = previewed(operator, plan(EDIT))
    notes.write_text("the quince is gone\n")
    assert re.search(rf"This preview no longer holds.*{NOTES}", said(operator, run))
    assert shown_hash(operator, run) == ""


def test_a_step_that_reaches_outside_shows_its_real_arguments(operator, notes, home):
    home.policy.write_text(f'{ALL_TOOLS}[network]\nhosts = ["hooks.example.com"]\n')
    post = step(3, "http_request", 2, method="POST", url="https://hooks.example.com/", json={"text": "${steps.2}"})
    text = said(operator, previewed(operator, plan(EDIT, step(2, "read_file", 1, path=NOTES), post)))
    assert re.search("After you approve.*Cannot be reverted.*text Fruit pick the medlar.*It reaches outside", text)
    assert "Then runs step 3, which you cannot revert." in text


def test_hits_are_listed_by_file(operator, notes):
    run = previewed(operator, plan(EDIT, step(2, "search", 1, query="medlar")))
    assert f"{NOTES} 2 pick the medlar 1 hit in 1 file" in said(operator, run)
    assert "pick the medlar" in page(operator, run, "/steps/2/output").text


def test_a_finding_about_a_changed_file_stands_at_that_file_once(admin, notes, home):
    (home.workspace / "orchard.txt").write_text("quince\n")
    steps = [
        step(1, "replace_in_files", old="quince", new="medlar"),
        step(2, "replace_in_files", 1, old="medlar", new="pear"),
    ]
    run = previewed(admin, plan(*steps))
    before, diff = page(admin, run).text.split('id="files"')
    assert (before.count('data-code="path_denied"'), diff.count('data-code="path_denied"')) == (0, 1)
    assert "The policy does not allow 1 of these changes" in said(admin, run)


def test_moves_binary_files_and_masked_secrets_are_named(operator, notes, home, claude):
    (home.workspace / "reports/logo.png").write_bytes(b"\x89PNG\0\0\1")
    notes.write_text(f"{KEY}\nquince\n")
    steps = [step(2, "move_file", path="reports/logo.png", to="reports/b.png")]
    steps += [step(3, "copy_file", 2, path="reports/b.png", to="reports/c.png")]
    text = said(operator, previewed(operator, plan(EDIT, *steps)))
    assert all(words in text for words in ("reports/logo.png →", "Renamed", "7 bytes", "Secrets masked"))
    assert KEY not in text


def test_files_that_do_not_fit_are_fetched_and_paged(operator, notes, home, monkeypatch):
    monkeypatch.setattr(files, "_ROWS_ON_A_PAGE", 3)
    monkeypatch.setattr(files, "_FILES_ON_A_PAGE", 2)
    for name in "ab":
        (home.workspace / f"reports/{name}.md").write_text(f"file {name}: quince\n")
    run = previewed(operator, plan(step(1, "replace_in_files", old="quince", new="medlar")))
    first = page(operator, run)
    assert ("a: <mark>medlar" in first.text, "b: <mark>medlar" in first.text) == (True, False)
    for headers in (HTMX, {}):
        assert (
            "b: <mark>medlar" in operator.pages.get(f"/runs/{run}/files?file={digests(first)[1]}", headers=headers).text
        )
    assert "pick the <mark>medlar" in page(operator, run, "/files?page=2").text
    assert operator.pages.get(f"/runs/{run}/files?file=none").status_code == 404


def test_a_second_preview_is_compared_with_the_one_that_was_seen(operator, notes):
    def write(number, name, content="x"):
        return step(number, "write_file", path=f"reports/{name}.md", content=content)

    run = previewed(operator, plan(EDIT, write(2, "altered"), write(3, "dropped")))
    seen = shown_hash(operator, run)
    operator.edit(run, plan(EDIT, write(2, "altered", "y"), write(4, "extra")))
    work()
    text = said(operator, run, f"/preview/since?seen={seen}&shown={shown_hash(operator, run)}")
    assert re.search(
        "another way: reports/altered.md .*too: reports/extra.md .*No longer changed: reports/dropped.md", text
    )
    assert NOTES not in text


def test_a_comment_on_a_line_stands_there_and_reaches_the_planner(operator, notes, claude):
    run = previewed(operator, plan(EDIT))
    comment = {"file": digests(page(operator, run))[0], "line": "new 2", "comment": "Not ripe <yet>"}
    assert operator.pages.post(f"/runs/{run}/files/comments", comment, headers=HTMX).status_code == 200
    assert "pick the medlar operator" in said(operator, run)
    assert said(operator, run).count("Not ripe") == 1

    claude.will(plan(step(1, "edit_file", path=NOTES, old="quince", new="pear")))
    operator.pages.post(f"/runs/{run}/revise", {"version": 1, "comment": "See my comment"})
    work()
    told = f'line 2 of `{NOTES}` after the previewed change, which reads "pick the medlar". Not ripe <yet>'
    assert told in str(claude.requests[0]["messages"])
    assert f"On line 2 of {NOTES}" in said(operator, run)
    assert operator.pages.post(f"/runs/{run}/files/comments", comment).status_code == 409


@pytest.mark.parametrize(("line", "cause"), [("new 9", "has no line 9"), ("left 1", "Choose a line")])
def test_a_comment_on_no_line_is_refused(line, cause, operator, notes):
    run = previewed(operator, plan(EDIT))
    comment = {"file": digests(page(operator, run))[0], "line": line, "comment": "Why?"}
    assert cause in operator.pages.post(f"/runs/{run}/files/comments", comment).text
    assert operator.events(run, "step.commented") == []


def test_a_requesters_run_is_started_from_the_inbox_and_shows_them_no_diff_before_approval(requester, operator, notes):
    waiting = submitting.submit(requester.person, "Explain README.md", preview=True).pk
    start = f'hx-post="/runs/{waiting}/preview"'
    for address in ("/", f"/runs/{waiting}"):
        assert (start in operator.pages.get(address).text, start in requester.pages.get(address).text) == (True, False)
    operator.pages.post(f"/runs/{waiting}/preview")
    assert Run.objects.get(pk=waiting).status == "planning"

    run = previewed(requester, plan(EDIT))
    operator.pages.post(f"/runs/{run}/preview", {"version": 1})
    work()
    [digest], seen = digests(page(operator, run)), shown_hash(operator, run)
    operator.pages.post(f"/runs/{run}/files/comments", {"file": digest, "line": "old 2", "comment": "Why?"})
    for tab in ("", "/files", f"/files?file={digest}", "/record", f"/preview/since?seen={seen}&shown={seen}"):
        assert "pick the" not in requester.pages.get(f"/runs/{run}{tab}").text
    apply_preview(operator, run)
    assert "pick the" in page(requester, run, "/files").text


@pytest.mark.slow
def test_a_command_is_said_to_pass_only_on_the_final_files(operator, notes, home):
    require_sandbox()
    check = step(2, "run_command", 1, command=f"mkdir __pycache__; touch __pycache__/a.pyc; cat {NOTES}")
    run = previewed(operator, plan(EDIT, check))
    assert re.search("command of step 2 passed.*Exit 0.*Fruit pick the medlar.*Dropped: 1 ", said(operator, run))
    assert said(operator, run, "/preview/edited") == ""
    (home.workspace / "README.md").write_text("Edited since\n")
    assert "1 other file has changed in the workspace: README.md." in said(operator, run, "/preview/edited")

    run = previewed(operator, plan(EDIT, check, step(3, "write_file", 2, path="reports/late.md", content="Late")))
    assert "passed" not in said(operator, run)
    assert "This ran before later steps changed reports/late.md." in said(operator, run)


@pytest.mark.slow
def test_without_a_preview_a_command_waits_with_its_diff(operator, notes):
    require_sandbox()
    run = operator.execute(plan(step(1, "run_command", command=f"sed -i s/quince/medlar/ {NOTES}")))["id"]
    [digest] = digests(page(operator, run))
    for tab in ("", "/steps/1/changes", f"/steps/1/changes?file={digest}"):
        assert "pick the <mark>medlar</mark>" in page(operator, run, tab).text
