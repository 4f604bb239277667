"""The page of a preview: what its button approves, comments on lines, and what differs from the one seen before."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import barriers, button, live, open_editor
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.messages import KEY
from tests.support.sandbox import require_sandbox


@pytest.fixture
def notes(site, request):
    path = site.workspace / f"reports/{request.node.name}.md"
    path.parent.mkdir(exist_ok=True)
    path.write_text("Fruit\npick the quince\n")
    yield path
    site.policy.write_text(ALL_TOOLS)


def edit_of(notes):
    return step(1, "edit_file", path=f"reports/{notes.name}", old="quince", new="medlar")


def ready(page):
    expect(page.locator("#preview")).to_have_attribute("data-state", "ready")
    return page


def preview(site, look_at, *steps, **options):
    page = look_at(f"/runs/{site.admin.submit(plan(*steps))}", **options)
    page.locator("#run-preview").click()
    return ready(page)


def test_a_reviewer_comments_edits_sees_what_differs_and_applies(site, look_at, notes):
    page = preview(site, look_at, edit_of(notes), step(2, "write_file", path="reports/same.md", content="Same\n"))
    page.locator(".lines .removed").click(position={"x": 10, "y": 8})
    page.keyboard.type("Is it ripe?")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".lines .removed + .comments")).to_contain_text("Is it ripe?")

    editor = open_editor(page, 1)
    editor.get_by_label("new", exact=True).fill("pear")
    button(editor, "Save the step").click()
    expect(page.locator(".file:has(.since:not(:empty)) code").first).to_have_text(f"reports/{notes.name}")
    expect(page.locator(".since:not(:empty)")).to_have_text(["Differs from what you saw"])
    expect(page.locator("#step-1 .comments")).to_contain_text("pick the quince")
    assert (barriers(page), notes.read_text()) == ([], "Fruit\npick the quince\n")

    button(page, "Approve and apply").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    assert notes.read_text() == "Fruit\npick the pear\n"


def test_the_preview_after_a_failed_one_is_compared_with_it(site, look_at, notes):
    failing = step(2, "edit_file", 1, path=f"reports/{notes.name}", old="quince", new="pear")
    page = look_at(f"/runs/{site.admin.submit(plan(edit_of(notes), failing))}")
    page.locator("#run-preview").click()
    expect(page.locator("#preview")).to_have_attribute("data-state", "failed")
    editor = open_editor(page, 2)
    editor.get_by_label("old", exact=True).fill("medlar")
    button(editor, "Save the step").click()
    expect(page.locator(".since:not(:empty)")).to_have_text(["Differs from what you saw"])


def test_a_preview_that_replaces_the_one_on_the_page_is_approved_only_once_it_is_seen(site, look_at, notes, bea):
    site.policy.write_text(f'{ALL_TOOLS}confirm = ["write_file"]\n')
    page = preview(site, look_at, edit_of(notes), step(2, "write_file", path="reports/more.md", content="More\n"))
    site.policy.write_text(ALL_TOOLS)
    bea.call("POST", f"/runs/{page.url.rpartition('/')[2]}/preview", {"version": 1})
    expect(page.locator("#other-preview")).to_be_visible()
    page.reload()
    live(page).locator("#approve").click()
    expect(page.locator("#notice")).to_contain_text("Nothing was approved")
    assert "quince" in notes.read_text()

    button(page, "I have seen the new preview").click()
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    assert (site.workspace / "reports/more.md").read_text() == "More\n"


def test_a_stale_preview_says_what_moved_and_is_made_again_on_a_phone(site, look_at, notes):
    page = preview(site, look_at, edit_of(notes), viewport={"width": 390, "height": 844})
    notes.write_text("Trees\nplant a quince\n")
    expect(page.locator("#preview")).to_contain_text(f"reports/{notes.name}")
    expect(page.locator("#approve")).to_have_count(0)
    button(page, "Preview again").click()
    expect(ready(page).locator(".lines .added")).to_contain_text("plant a medlar")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    assert notes.read_text() == "Trees\nplant a medlar\n"


def test_a_long_file_is_folded_and_a_line_of_it_takes_a_comment_by_keyboard(site, look_at, notes):
    notes.write_text("quince\n" * 200)
    page = preview(site, look_at, edit_of(notes) | {"args": edit_of(notes)["args"] | {"all": True}})
    expect(page.locator(".lines")).to_have_count(0)
    page.locator(".file > summary").press("Enter")
    button(page, "Comment on a line").press("Enter")
    page.locator("#line-comment select").select_option("old 2")
    page.locator("#line-comment-text").fill("Keep this one")
    page.keyboard.press("Control+Enter")
    expect(page.locator('.lines [data-old="2"] + .comments')).to_contain_text("Keep this one")


def test_an_admin_allows_the_folder_of_a_blocked_change_and_a_command_streams(site, look_at, notes):
    require_sandbox()
    (site.workspace / "orchard").mkdir()
    (site.workspace / "orchard/trees.md").write_text("quince\n")
    command = step(1, "run_command", command="sed -i s/quince/pear/ orchard/*; echo started; sleep 600")
    run = site.admin.submit(plan(command))
    page = look_at(f"/runs/{run}")
    page.locator("#run-preview").click()
    expect(page.locator("#step-1[data-preview=running] .terminal [role=log]")).to_have_text("started")
    expect(page.locator("#approve")).to_be_disabled()

    editor = open_editor(page, 1)
    editor.get_by_label("command", exact=True).fill("sed -i s/quince/pear/ orchard/*")
    button(editor, "Save the step").click()
    button(ready(page).locator(".file"), "Let plans change").click()
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    assert (site.workspace / "orchard/trees.md").read_text() == "pear\n"


def test_a_task_is_started_from_the_inbox_and_the_planners_mend_counts_as_seen(new_server, messages, visit):
    write = step(1, "write_file", path="reports/fruit.md", content="quince\n")
    check = step(2, "read_file", 1, path="reports/fruit.md")
    messages.will(plan(write, check | {"expect": {"contains": "pear"}}), plan(write, check))
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start()
    inbox, theirs = visit(server.admin_link), visit(server.user("rita", "requester"))
    theirs.get_by_label("What should the agent do?").fill("Note the fruit")
    button(theirs, "Submit the task").click()
    expect(theirs.locator("#preview")).to_contain_text("waits for an approver")
    page = live(visit(theirs.url, storage_state=inbox.context.storage_state()))

    button(inbox, "Start run 1").click()
    expect(ready(page).locator("#preview")).to_contain_text("The planner mended its plan")
    assert "quince" not in ready(theirs).content()
    page.locator("#approve").click()
    expect(theirs.locator("#heading")).to_contain_text("Succeeded")
    assert (server.workspace / "reports/fruit.md").read_text() == "quince\n"
