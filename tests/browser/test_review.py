from playwright.sync_api import expect

from tests.support.browser import button, open_editor
from tests.support.helpers import plan, step

READ = step(1, "read_file", path="README.md")


def test_approving_after_anothers_edit_is_refused_with_the_diff(site, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    site.admin.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": plan(step(1, "read_file", path="src/llm.py"))})
    expect(page.locator("#step-1")).to_contain_text("src/llm.py")
    page.locator("#approve").click()
    expect(page.locator("#notice")).to_contain_text("Nothing was approved")
    with page.expect_response("**/approve") as second_click:
        page.locator("#approve").click()
    assert second_click.value.status == 409
    expect(page.locator("#notice del")).to_have_text("README.md")
    expect(page.locator("#notice ins")).to_have_text("src/llm.py")
    assert site.admin.run(run)["status"] == "review"
    button(page, "I have seen version 2").click()
    page.locator("#approval-comment").press("Control+Enter")
    expect(page.locator("#heading")).to_contain_text("Succeeded")


def test_an_open_dialog_decides_only_on_the_version_that_it_was_opened_on(site, look_at):
    run = site.admin.submit(plan(step(1, "write_file", path="A.md", content="")), task="Save README.md to B.md")
    page = look_at(f"/runs/{run}")
    button(page, "Override…").click()
    page.get_by_label("Reason").fill("A.md is harmless")
    site.admin.call("POST", f"/runs/{run}/revise", {"version": 1, "comment": "Again"})
    expect(page.locator("#approve")).to_contain_text("Approve version 2")
    button(page, "Override and approve").click()
    expect(page.locator("#override .refusal")).to_contain_text("you had version 1")
    assert site.admin.run(run)["status"] == "review"


def test_a_draft_outlasts_ones_own_clicks_and_is_shown_if_another_takes_it_away(site, look_at):
    run = site.admin.submit(plan(step(1, "read_file", path=".env")))
    page = look_at(f"/runs/{run}")
    page.locator("[aria-invalid]").fill("docs/my-draft.md")
    editor = open_editor(page, 1)
    expect(editor.get_by_label("path")).to_have_value("docs/my-draft.md")
    editor.get_by_label("description").fill("A long thought")
    open_editor(page, 1)
    expect(editor.get_by_label("description")).to_have_value("A long thought")
    button(page, "Add step").click()
    site.admin.call("POST", f"/runs/{run}/cancel")
    expect(page.locator("#rescued pre")).to_contain_text("A long thought")
    expect(page.locator(".editor form")).to_have_count(0)


def test_a_task_outlasts_a_lapsed_sign_in(site, look_at):
    page = look_at("/")
    page.get_by_label("What should the agent do?").fill("A task that took a while to write")
    page.context.clear_cookies(name="agentui_session")
    button(page, "Submit the task").click()
    expect(page.get_by_label("Password")).to_be_visible()
    page.context.add_cookies(site.cookies["cookies"])
    page.reload()
    expect(page.get_by_label("What should the agent do?")).to_have_value("A task that took a while to write")
    button(page, "Submit the task").click()
    expect(page.locator("#heading")).to_be_visible()
    page.get_by_role("link", name="New task").click()
    expect(page.get_by_label("What should the agent do?")).to_have_value("")


def test_opening_and_saving_every_step_makes_no_version(site, look_at):
    odd = {"query": "007", "regex": False, "context": 2, "glob": "no", "none": None, "list": [1, "a", 2.5], "n": "7"}
    text = {"path": "reports/a.md", "content": "\nline\r\n\0end ", "mode": "append"}
    steps = [
        step(1, "search", **odd) | {"description": "two\nlines", "expect": {"not_empty": False, "contains": ""}},
        step(2, "write_file", 1, 99, **text),
        step(3, "synthesize", max_words="300", instruction="", schema={"type": "object"}),
        step(4, "no_such_tool", flag=True),
    ]
    run = site.admin.submit(plan(*steps))
    page = look_at(f"/runs/{run}")
    for number in (1, 2, 3, 4):
        editor = open_editor(page, number)
        button(editor, "Save the step").click()
        expect(editor).to_be_empty()
    page.get_by_role("link", name="Edit as JSON").click()
    button(page, "Save the plan").click()
    expect(page.locator("#heading")).to_be_visible()
    assert site.admin.run(run)["version"] == 1


def test_a_plan_is_built_from_an_empty_one(site, look_at):
    page = look_at("/runs/new")
    page.get_by_label("What should the agent do?").fill("By hand")
    page.get_by_text("Bring your own plan").click()
    button(page, "Start from an empty plan").click()
    expect(page.locator("#plan-findings")).to_contain_text("The plan has no steps")
    editor = page.locator("#editor-new")
    button(page, "Add step").click()
    editor.get_by_label("path").fill("README.md")
    editor.get_by_label("end_line").fill("1")
    button(editor, "Add the step").click()
    expect(page.locator("#step-1")).to_be_visible()
    button(page, "Add step").click()
    editor.get_by_label("description").fill("Keep the title")
    editor.get_by_label("path").fill("reports/title.md")
    editor.get_by_label("tool").select_option("write_file")
    editor.get_by_label("content").fill("${steps.1}")
    button(editor, "Add the step").click()
    expect(page.locator("#step-2")).to_contain_text("output of step 1")
    assert site.admin.run(int(page.url.rsplit("/", 1)[1]))["plan"]["steps"] == [
        step(1, "read_file", path="README.md", end_line=1) | {"description": ""},
        step(2, "write_file", 1, path="reports/title.md", content="${steps.1}") | {"description": "Keep the title"},
    ]


def test_dependencies_change_and_a_step_is_removed(site, look_at):
    run = site.admin.submit(plan(READ, step(2, "read_file", path=".env"), step(3, "synthesize", 2)))
    page = look_at(f"/runs/{run}")
    editor = open_editor(page, 3)
    editor.get_by_label("1 · Step 1").check()
    button(page.locator("#step-2"), "Remove step").click()
    expect(page.locator("#step-2")).to_have_count(0)
    button(editor, "Save the step").click()
    expect(page.locator("#approve")).to_contain_text("Approve version 3")
    assert [(s["id"], s["depends_on"]) for s in site.admin.run(run)["steps"]] == [(1, []), (3, [1])]


def test_an_unsaved_edit_is_kept_and_stops_an_approval(site, look_at):
    run = site.admin.submit(plan(step(1, "synthesize")))
    page = look_at(f"/runs/{run}")
    editor = open_editor(page, 1)
    editor.get_by_label("schema").fill('{"type": ')
    page.locator("#approve").click()
    expect(page.locator("#notice")).to_contain_text("your changes to step 1 are not saved")
    button(editor, "Save the step").click()
    expect(editor).to_contain_text("schema cannot be saved. The JSON is cut off")
    expect(editor.get_by_label("schema")).to_have_value('{"type": ')
    assert (site.admin.run(run)["status"], site.admin.run(run)["version"]) == ("review", 1)


def test_an_admin_overrides_with_a_reason(site, look_at):
    run = site.admin.submit(plan(step(1, "write_file", path="NOTES.md", content="Hello\u202e!")))
    page = look_at(f"/runs/{run}")
    expect(page.locator("#step-1 .added")).to_have_text("HelloU+202E!no final newline")
    expect(page.locator("#approve")).to_be_disabled()
    button(page, "Override…").click()
    page.get_by_label("Reason").fill("Agreed with the owner")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    expect(page.locator("dialog[open]")).to_have_count(0)
    assert (site.workspace / "NOTES.md").read_text() == "Hello\u202e!"


def test_a_revision_is_asked_for_and_then_rejected(site, look_at):
    run = site.admin.submit(task="Explain src/config.py and .env.local")
    site.admin.until(run, "review")
    page = look_at(f"/runs/{run}")
    button(page, "Ask for a revision").click()
    page.get_by_label("What should change?").fill("Do not read .env.local")
    button(page, "Ask the planner").click()
    expect(page.locator("#story")).to_contain_text("Revised by the offline planner")
    expect(page.locator("#approve")).to_be_enabled()
    page.reload()
    page.get_by_role("button", name="Reject", exact=True).click()
    page.locator("#reject textarea").fill("Not needed after all")
    button(page, "Reject the plan").click()
    expect(page.locator("#story")).to_contain_text("admin rejected version 2 Not needed after all")


def test_a_policy_that_breaks_blocks_the_open_page(site, look_at):
    page, good = look_at(f"/runs/{site.admin.submit(plan(READ))}"), site.policy.read_text()
    site.policy.write_text(good + "deny = oops\n")
    try:
        expect(page.locator("#plan-findings")).to_contain_text("line 3")
        expect(page.locator("#approve")).to_be_disabled()
    finally:
        site.policy.write_text(good)
    expect(page.locator("#approve")).to_be_enabled()
