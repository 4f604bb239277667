"""Adding a suggested line to the policy from a run's page."""

import html
import re

import pytest

from runs.engine.policy.file import DEFAULT_TEXT, load_policy
from runs.projects import default_project
from runs.state.policy_history import policy_changes
from tests.engine.helpers import put
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inline import codes, work
from tests.support.previews import apply_preview, previewed, state_of

HTMX = {"HX-Request": "true"}
WRITE = plan(step(1, "write_file", path="docs/a.md", content="text"))


def buttons(member, run):
    """The address of each button that adds to the policy, by its label."""
    found = re.findall(
        r'hx-post="([^"]*/allow\?[^"]*)"[^>]*>(.*?)</button>', member.pages.get(f"/runs/{run}").text, re.S
    )
    return {html.unescape(re.sub("<.*?>", "", label)).strip(): url for url, label in found}


def click(member, url):
    return member.pages.post(url, headers=HTMX)


def test_thirty_changed_files_are_one_line_under_the_admins_name(admin, home):
    put(home.workspace, {f"app/part{n % 3}/{n}.py": "colour\n" for n in range(30)})
    run = previewed(admin, plan(step(1, "replace_in_files", old="colour", new="color", glob="app/**")))
    offered, shown = buttons(admin, run), state_of(admin, run).preview.hash
    assert list(offered) == ["Let plans change app/", "Allow only these files", "Allow only this file"]
    home.policy.write_text(f"{DEFAULT_TEXT}# by hand\n")
    assert click(admin, offered["Let plans change app/"]).status_code == 200
    assert home.policy.read_text() == DEFAULT_TEXT.replace('"reports/**"', '"reports/**", "/app/**"') + "# by hand\n"
    added, by_hand = policy_changes(default_project())
    assert (added.by, added.diff.added, by_hand.by) == ("admin", 1, None)
    assert (
        f"admin added to the policy what run {run} needed" in admin.pages.get(f"/audit/events/system/{added.seq}").text
    )
    assert "by admin" in admin.pages.get("/policy/history").text
    assert (buttons(admin, run), state_of(admin, run).preview.hash) == ({}, shown)
    assert len(apply_preview(admin, run).changes.items) == 30


@pytest.mark.parametrize(
    ("policy", "blocked", "label"),
    [
        ('[tools]\nallow = ["wait"]\n', step(1, "list_files"), "Let plans use list_files"),
        ('[tools]\n[paths]\nread = ["x"]\n', step(1, "read_file", path="README.md"), "Let plans read README.md"),
    ],
)
def test_a_step_that_was_not_tried_is_previewed(admin, home, policy, blocked, label):
    home.policy.write_text(policy)
    run = previewed(admin, plan(blocked))
    assert list(state_of(admin, run).preview.not_tried) == [1]
    click(admin, buttons(admin, run)[label])
    work()
    state = state_of(admin, run)
    assert (state.report.all, state.preview.status, state.preview.step(1).status) == ((), "ready", "succeeded")


def test_a_host_is_allowed_and_no_preview_is_started_unasked(admin, home):
    home.policy.write_text(ALL_TOOLS)
    run = admin.submit(plan(step(1, "http_get", url="https://a.example:8443/x")))  # only ever checked
    click(admin, buttons(admin, run)["Let plans reach a.example:8443"])
    assert load_policy(home.policy).policy.network.hosts == ["a.example:8443"]
    assert (codes(admin.run(run)), admin.kinds(run, "preview.")) == ([], [])


def test_a_path_that_only_the_preview_gives_is_suggested(admin, home):
    put(home.workspace, {"name.txt": "notes/[a].md"})
    late = plan(step(1, "read_file", path="name.txt"), step(2, "write_file", 1, path="${steps.1}", content="text"))
    run = previewed(admin, late)
    click(admin, buttons(admin, run)["Allow only this file"])
    assert load_policy(home.policy).policy.paths.write == ["reports/**", r"/notes/\[a\].md"]
    assert not state_of(admin, run).report.blocked


def test_only_a_line_that_is_suggested_for_this_run_now_is_added(admin, home):
    run, other = admin.submit(WRITE), admin.submit(plan(step(1, "write_file", path="src/a.py", content="")))
    url = buttons(admin, run)["Let plans change docs/"]
    wrong = [url.replace(f"/{run}/", f"/{other}/"), f"/runs/{run}/allow?key=**", f"/runs/{run}/allow"]
    assert [click(admin, each).status_code for each in wrong] == [409] * 3
    assert home.policy.read_text() == DEFAULT_TEXT
    home.policy.write_text(changed := DEFAULT_TEXT.replace('"reports/**"', '"out/**"'))
    assert "has changed since that line was shown" in click(admin, url).text
    assert (home.policy.read_text(), policy_changes(default_project())) == (changed, [])


@pytest.mark.parametrize(
    ("setting", "mode", "status", "said"),
    [
        ("", 0o444, 409, "is read-only"),
        ('unlisted = "deny"', 0o644, 403, "lets nobody"),
        ("self_approval = false", 0o644, 403, "someone else"),
    ],
)
def test_where_it_cannot_be_added_the_page_says_why(admin, home, setting, mode, status, said):
    run = admin.submit(WRITE)
    url = buttons(admin, run)["Let plans change docs/"]
    home.policy.write_text(text := f"{setting}\n[tools]\n")
    home.policy.chmod(mode)
    page, answer = admin.pages.get(f"/runs/{run}").text, click(admin, url)
    assert (buttons(admin, run), "/docs/**" in page, said in page) == ({}, True, True)
    assert (answer.status_code, said in answer.text, home.policy.read_text()) == (status, True, text)


def test_others_see_the_line_and_no_button(operator, home):
    run = operator.submit(WRITE)
    assert ("/docs/**" in operator.pages.get(f"/runs/{run}").text, buttons(operator, run)) == (True, {})
