"""What a person has typed is recorded or kept, and never lost."""

import threading

import pytest
from playwright.sync_api import expect

from tests.support.browser import barriers, button, live, open_editor
from tests.support.helpers import plan, step, wait_for
from tests.support.line import Line
from tests.support.messages import KEY, as_model_writes, say

READ = step(1, "read_file", path="README.md")
UNLISTED = step(1, "write_file", path="NOTES.md", content="a")


@pytest.mark.parametrize(
    ("opener", "confirmer", "kind"),
    [
        ("Reject", "Reject the plan", "plan.rejected"),
        ("Ask for a revision", "Ask the planner", "plan.revision_requested"),
        ("Cancel run", "Cancel the run", "run.cancelled"),
        ("Override…", "Override and approve", "plan.approved"),
    ],
)
def test_a_comment_in_the_bar_is_recorded_with_any_decision(opener, confirmer, kind, site, bea, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    page.locator("#approval-comment").fill("We did this last week")
    if opener == "Override…":
        bea.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": plan(UNLISTED)})
        button(page, "See what changed").click()
        button(page, "I have seen version 2").click()
    button(page.locator("#bar"), opener).click()
    if opener == "Override…":
        page.get_by_label("Reason").fill("Agreed")
    button(page, confirmer).click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    assert site.admin.last(run, kind)["comment"] == "We did this last week"
    page.reload()
    expect(page.locator("#rescued > *")).to_have_count(0)


def test_going_back_from_a_dialog_returns_the_comment_to_the_bar(site, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    page.locator("#approval-comment").fill("Fine after all")
    button(page.locator("#bar"), "Reject").click()
    page.keyboard.press("Escape")
    expect(page.locator("#approval-comment")).to_have_value("Fine after all")
    page.locator("#approve").click()
    site.admin.until(run, "succeeded")
    assert site.admin.last(run, "plan.approved")["comment"] == "Fine after all"
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    expect(page.locator("#rescued > *")).to_have_count(0)


def test_typed_text_returns_to_its_place_after_anothers_revision(new_server, messages, visit):
    steps = [step(1, "read_file", path=".env.local"), step(2, "synthesize", 1)]
    gate = threading.Event()
    messages.will(say(gate, as_model_writes(plan(*steps, step(3, "read_file", path="README.md")))))
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start()
    server.user("bea", "operator")
    bea, page = server.api("bea"), visit(server.admin_link)
    run = bea.submit(plan(*steps))
    page.goto(f"{server.url}/runs/{run}")
    editor, card = open_editor(live(page), 2), page.locator("#step-1")
    editor.get_by_label("description").fill("A long thought")
    card.get_by_label("path").fill("docs/mine.md")
    button(card, "Comment").click()
    card.get_by_label("Comment on step 1").fill("Is this needed?")
    bea.call("POST", f"/runs/{run}/revise", {"version": 1, "comment": "Read the README too"})
    expect(page.locator("#rescued pre")).to_have_text(["A long thought", "docs/mine.md"])
    assert barriers(page) == []
    page.reload()
    expect(page.locator("#rescued pre")).to_have_text(["A long thought", "docs/mine.md"])
    gate.set()
    expect(editor.get_by_label("description")).to_have_value("A long thought")
    expect(card.get_by_label("path")).to_have_value("docs/mine.md")
    expect(card.get_by_label("Comment on step 1")).to_have_value("Is this needed?")
    expect(page.locator("#rescued > *")).to_have_count(0)


def test_a_comment_is_kept_if_another_decides_first(site, bea, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    line = Line(page)
    line.is_holding = True
    page.locator("#approval-comment").fill("Mind the cost")
    bea.approve(run, 1)
    page.locator("#approve").click()
    expect(page.locator("#notice")).to_contain_text("cannot be approved")
    line.release()
    expect(page.locator("#rescued pre")).to_have_text("Mind the cost")
    button(page.locator("#rescued"), "Discard").click()
    page.reload()
    expect(page.locator("#rescued > *")).to_have_count(0)


def test_switching_a_tool_and_back_keeps_what_was_typed_and_saves_only_the_chosen_tools(site, look_at):
    run = site.admin.submit(plan(step(1, "write_file", path="reports/a.md", content="Short")))
    page = look_at(f"/runs/{run}")
    editor = open_editor(page, 1)
    editor.get_by_label("content").fill("A long text\nof two lines")
    editor.get_by_label("tool").select_option("search")
    editor.get_by_label("query").fill("retries")
    page.reload()
    editor.get_by_label("tool").select_option("write_file")
    expect(editor.get_by_label("content")).to_have_value("A long text\nof two lines")
    button(editor, "Save the step").click()
    expect(editor).to_be_empty()
    assert site.admin.run(run)["steps"][0]["args"] == {"path": "reports/a.md", "content": "A long text\nof two lines"}


def test_a_refused_change_of_tool_leaves_the_editor_open(site, look_at):
    page = look_at(f"/runs/{site.admin.submit(plan(READ))}")
    editor = open_editor(page, 1)
    editor.get_by_label("description").fill("A long thought")
    page.context.clear_cookies(name="agentui_session")
    editor.get_by_label("tool").select_option("search")
    expect(editor.locator(".refusal")).to_contain_text("You are signed out")
    expect(editor.get_by_label("description")).to_have_value("A long thought")


def test_a_syntax_error_keeps_the_warning_of_a_conflict(site, bea, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}/json")
    text = page.get_by_label("as JSON or YAML")
    mine = text.input_value().replace("README.md", "src/config.py")
    text.fill(mine)
    bea.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": plan(step(1, "read_file", path="src/llm.py"))})
    button(page, "Save the plan").click()
    expect(page.locator(".both ins")).to_have_text(["src/llm.py", "src/config.py"])
    text.fill(mine[:-20])
    button(page, "Replace version 2").click()
    expect(page.get_by_role("alert")).to_contain_text("JSON")
    expect(page.locator(".both ins")).to_have_text(["src/llm.py"])
    expect(text).to_have_value(mine[:-20])
    text.fill(mine)
    button(page, "Replace version 2").click()
    expect(page.locator("#step-1")).to_contain_text("src/config.py")


def test_the_task_box_keeps_its_mode(site, look_at):
    page = look_at("/runs/new")
    task, tree = page.get_by_label("What should the agent do?"), page.get_by_label("Tree of Thoughts")
    task.fill("Make 24 from 4 9 10 13")
    tree.check()
    page.get_by_role("link", name="Runs").click()
    page.get_by_role("navigation").get_by_role("link", name="Inbox").click()
    expect(task).to_have_value("Make 24 from 4 9 10 13")
    expect(tree).to_be_checked()
    button(page, "Submit the task").click()
    expect(page.locator("#heading")).to_be_visible()
    page.goto(f"{site.url}/runs/new?from={page.url.rsplit('/', 1)[1]}")
    expect(tree).to_be_checked()


@pytest.mark.parametrize(
    ("path", "field"), [("/runs/new", "#task"), ("/runs/{}", "#approval-comment"), ("/runs/{}/json", "textarea")]
)
def test_leaving_a_page_with_unsaved_text_asks_first(path, field, site, look_at):
    page = look_at(path.format(site.admin.submit(plan(READ))))
    page.locator(field).press_sequentially("Mine")
    with page.expect_event("dialog") as asked:
        # Closing the tab asks the same, but Chromium can crash if its context is closed just after that.
        page.evaluate("setTimeout(() => location.reload())")
    assert asked.value.type == "beforeunload"
    asked.value.dismiss()
    assert "Mine" in page.locator(field).input_value()


def test_a_page_can_be_left_before_it_has_loaded(site, look_at):
    page = look_at("/")
    page.route("**/title.js", lambda route: None)
    page.goto(f"{site.url}/runs", wait_until="commit")
    wait_for(lambda: page.evaluate("typeof agentui !== 'undefined' && 'reload' in agentui"), "the first scripts")
    assert page.locator("main").count() == 0
    page.evaluate("dispatchEvent(new Event('beforeunload'))")
    assert page.faults == []
