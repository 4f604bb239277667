import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import barriers, button, live, open_editor
from tests.support.helpers import plan, step, wait_for

READ = step(1, "read_file", path="README.md")
SECRET = step(1, "read_file", path=".env")


def blocked_plan(report):
    return plan(
        step(1, "read_file", path="config.py"),
        step(2, "read_file", path=".env.local"),
        step(3, "synthesize", 1, 2),
        step(4, "write_file", 3, path=f"reports/{report}", content="<output of step 3>"),
    )


def edit_elsewhere(site, run, *steps):
    site.admin.call("PUT", f"/runs/{run}/plan", {"version": site.admin.run(run)["version"], "plan": plan(*steps)})


def test_a_blocked_plan_is_cleared_and_approved_by_keyboard_alone(site, look_at):
    run = site.admin.submit(blocked_plan("keys.md"))
    page = look_at(f"/runs/{run}")

    def press(*keys, then):
        for key in keys:
            page.keyboard.press(key)
        expect(then).to_be_focused()

    def summary(number):
        return page.locator(f"#step-{number} > details > summary")

    def saved(version):
        expect(page.locator("#approve")).to_contain_text(f"Approve version {version}")
        expect(page.locator("#seen")).to_have_value(str(version))

    press("n", "Tab", "Enter", then=page.get_by_role("searchbox"))
    press("ArrowDown", then=button(page, "src/config.py"))
    page.keyboard.press("Enter")
    saved(2)
    press("n", "Escape", "f", "Tab", "Tab", "Tab", then=button(page.locator("#step-2"), "Remove step"))
    page.keyboard.press("Enter")
    saved(3)
    press("c", then=page.get_by_label("Comment on step 3"))
    page.keyboard.type("Without the local settings")
    press("Control+Enter", then=summary(3))
    press("j", "f", then=button(page, "Use the output of step 3"))
    page.keyboard.press("Enter")
    saved(4)
    press("a", then=page.locator("#approval-comment"))
    page.keyboard.press("Control+Enter")
    expect(button(page, "Confirm step 4")).to_be_visible()
    press("Escape", "n", then=summary(4))
    while not page.locator("#step-4-comment:focus").count():
        page.keyboard.press("Tab")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#times li")).to_have_count(3)
    assert "MODEL_ENDPOINT" in (site.workspace / "reports/keys.md").read_text()
    assert site.admin.last(run, "step.commented") == {"step": 3, "comment": "Without the local settings"}
    page.keyboard.press("3")
    expect(page.locator("#since")).to_contain_text("Nothing has changed since version 4 was approved")


def test_a_plan_is_fixed_approved_and_run_again_on_a_phone(site, look_at):
    write = step(2, "write_file", path="long" * 40 + ".md", content="a") | {"description": "Say it all. " * 15}
    run = site.admin.submit(plan(READ, write))
    page = look_at(f"/runs/{run}", viewport={"width": 390, "height": 800}, has_touch=True, color_scheme="dark")
    expect(page.locator(".allowing")).to_contain_text('write = ["reports/**", "/longlong')
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("#step-2 .description").evaluate("text => text.scrollHeight <= text.clientHeight")
    button(page, "instead").tap()
    expect(page.locator("#seen")).to_have_value("2")
    expect(page.locator("#approve")).to_be_in_viewport()
    page.locator("#approve").tap()
    expect(page.locator("#times li svg").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    button(page, "Run again").tap()
    expect(page.locator("#approve")).to_contain_text("Approve version 1")
    assert site.admin.run(run + 1)["plan"] == site.admin.run(run)["plan"]


def test_findings_follow_what_is_typed_in_a_card_a_form_and_the_json(site, look_at):
    run = site.admin.submit(plan(SECRET))
    page = look_at(f"/runs/{run}")
    card, shown = page.locator("#step-1"), page.locator(".finding:visible")
    card.get_by_label("path").fill("nowhere.md")
    expect(card.locator("[data-field='args.path'] .finding:visible")).to_contain_text("There is no file nowhere.md")
    card.get_by_label("path").fill("README.md")
    expect(card).to_contain_text("As typed, nothing blocks the plan")
    expect(shown).to_have_count(0)
    button(card, "Undo").click()
    expect(shown).to_contain_text("The policy denies .env*")
    editor = open_editor(page, 1)
    editor.get_by_label("path").fill("README.md")
    editor.get_by_label("end_line").fill("many")
    expect(shown).to_contain_text("end_line must be a whole number")
    expect(editor.locator("[aria-invalid=true]")).to_have_value("many")
    button(editor, "Discard").click()
    page.get_by_role("link", name="Edit as JSON").click()
    expect(shown).to_contain_text("The policy denies .env*")
    page.get_by_label("as JSON or YAML").fill('[{"tool": "wait", "args": {"seconds": 0}, "depends_on": [5]}]')
    expect(shown).to_contain_text("There is no step 5 to wait for")
    assert site.admin.run(run)["version"] == 1


def test_drafts_outlast_a_reload_and_a_lapsed_sign_in_and_stop_an_approval(site, look_at):
    run = site.admin.submit(plan(READ, step(2, "synthesize", 1)))
    page = look_at(f"/runs/{run}")
    editor = open_editor(page, 1)
    editor.get_by_label("tool").select_option("search")
    editor.get_by_label("query").fill("MAX_RETRIES")
    page.locator("#approval-comment").fill("Fine by me")
    page.reload()
    expect(editor.get_by_label("query")).to_have_value("MAX_RETRIES")
    page.context.clear_cookies(name="agentui_session")
    button(editor, "Save the step").click()
    expect(editor.locator(".refusal")).to_contain_text("You are signed out")
    page.reload()
    expect(page.get_by_label("Password")).to_be_visible()
    page.context.add_cookies(site.cookies["cookies"])
    page.reload()
    live(page).locator("#approve").click()
    expect(page.locator("#notice")).to_contain_text("your changes to step 1 are not saved")
    button(editor, "Save the step").click()
    expect(editor).to_be_empty()
    page.reload()
    button(live(page), "Approve version 2").click()
    assert site.admin.until(run, "succeeded")["steps"][0]["args"] == {"query": "MAX_RETRIES"}
    assert site.admin.last(run, "plan.approved")["comment"] == "Fine by me"


def test_a_draft_whose_place_is_gone_after_a_reload_is_shown(site, look_at):
    run = site.admin.submit(plan(SECRET))
    page = look_at(f"/runs/{run}")
    page.get_by_label("path").fill("docs/mine.md")
    page.reload()
    expect(page.get_by_label("path")).to_have_value("docs/mine.md")
    page.get_by_role("link", name="Record").click()
    edit_elsewhere(site, run, READ)
    page.get_by_role("link", name="Plan", exact=True).click()
    expect(page.locator("#rescued pre")).to_have_text("docs/mine.md")


def test_a_json_draft_stops_an_approval_and_meets_anothers_edit(site, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}/json")
    text = page.get_by_label("as JSON or YAML")
    text.fill(text.input_value().replace("README.md", "src/config.py"))
    edit_elsewhere(site, run, step(1, "read_file", path="src/llm.py"))
    page.get_by_role("link", name="Back to the run").click()
    live(page).locator("#approve").click()
    expect(page.locator("#notice")).to_contain_text("your changes to the plan's JSON are not saved")
    page.get_by_role("link", name="Open them").click()
    button(page, "Save the plan").click()
    expect(page.locator(".both ins")).to_have_text(["src/llm.py", "src/config.py"])
    button(page, "Replace version 2").click()
    button(live(page), "Approve version 3").click()
    assert site.admin.until(run, "succeeded")["steps"][0]["args"] == {"path": "src/config.py"}


def test_a_json_draft_can_be_copied_after_the_review_has_ended(site, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}/json")
    page.get_by_label("as JSON or YAML").fill("- My own plan")
    site.admin.approve(run, 1)
    page.get_by_role("link", name="Back to the run").click()
    page.get_by_role("link", name="Open them").click()
    expect(page.get_by_label("as JSON or YAML")).to_have_value("- My own plan")
    expect(button(page, "Save the plan")).to_be_disabled()


@pytest.mark.parametrize(
    ("choice", "path"), [("Save mine over theirs", "src/config.py"), ("Keep theirs", "src/llm.py")]
)
def test_an_edit_that_collides_shows_both_and_either_can_stand(choice, path, site, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    editor = open_editor(page, 1)
    editor.get_by_label("path").fill("src/config.py")
    edit_elsewhere(site, run, step(1, "read_file", path="src/llm.py"))
    page.reload()
    button(editor, "Save the step").click()
    expect(editor.locator(".collision td")).to_have_text(["src/llm.py", "src/config.py"])
    button(editor, choice).click()
    expect(editor).to_be_empty()
    page.locator("#approve").click()
    assert site.admin.until(run, "succeeded")["steps"][0]["args"] == {"path": path}


def test_a_field_on_a_card_keeps_a_draft_and_otherwise_shows_the_plan(site, look_at):
    run = site.admin.submit(plan(SECRET))
    page = look_at(f"/runs/{run}")
    path = page.get_by_label("path")
    path.focus()
    edit_elsewhere(site, run, step(1, "read_file", path="one.md"))
    expect(path).to_have_value("one.md")
    path.fill("README.md")
    path.blur()
    edit_elsewhere(site, run, step(1, "read_file", path="two.md"))
    expect(page.locator("#approve")).to_contain_text("Approve version 3")
    path.press("Enter")
    expect(page.locator(".collision td")).to_have_text(["two.md", "README.md"])
    button(page, "Save mine over theirs").click()
    expect(page.locator("#seen")).to_have_value("4")
    page.locator("#approve").click()
    site.admin.until(run, "succeeded")


def test_a_save_counts_as_seen_though_its_news_takes_the_form_away_before_its_answer_comes(site, look_at):
    run = site.admin.submit(plan(SECRET))
    page, held = look_at(f"/runs/{run}"), []
    page.route(re.compile(r"/steps/1$"), lambda route: held.append((route, route.fetch())))
    page.get_by_label("path").fill("README.md")
    page.get_by_label("path").press("Enter")
    expect(page.locator("#approve")).to_contain_text("Approve version 2")
    wait_for(lambda: page.title() and held, "the answer")  # asking the page lets its handlers run
    [(route, answer)] = held
    route.fulfill(response=answer)
    expect(page.locator("#seen")).to_have_value("2")


def test_the_graph_of_a_long_plan_follows_the_work_and_leads_to_its_step(site, look_at, tmp_path):
    chain = [step(n, "wait", *range(1, n)[-1:], seconds=0) for n in range(1, 20)]
    held = step(20, "hold", 19, tally=str(tmp_path / "tally"), gate=str(tmp_path / "gate"))
    page = look_at(f"/runs/{site.admin.submit(plan(*chain, held))}")
    expect(page.locator("#node-20")).not_to_be_in_viewport()
    page.locator("#node-3").click()
    expect(page.locator("#step-3 > details > summary")).to_be_focused()
    expect(page.locator(".order .near text")).to_have_text(["2 wait", "4 wait"])
    page.locator("#approve").click()
    expect(page.locator("#node-20.accent")).to_be_in_viewport()
    (tmp_path / "gate").touch()
    expect(page.locator(".order .green")).to_have_count(20)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_tabs_of_a_run_have_no_serious_barrier(scheme, site, look_at):
    steps = blocked_plan(f"{scheme}.md")["steps"]
    run = site.admin.submit(plan(*steps, step(5, "write_file", path="NOTES.md", content="a")))
    site.admin.call("POST", f"/runs/{run}/steps/2/comments", {"comment": "Is this needed?"})
    page = look_at(f"/runs/{run}", color_scheme=scheme, reduced_motion="reduce")
    open_editor(page, 3)
    found = barriers(page)
    button(page.locator("#step-1"), "Choose a file").click()
    expect(page.get_by_role("searchbox")).to_be_visible()
    found += barriers(page)
    page.goto(f"{site.url}/runs/{run}/json")
    expect(page.locator(".verdict")).to_be_visible()
    found += barriers(page)
    edit_elsewhere(site, run, READ, step(4, "write_file", path=f"reports/{scheme}.md", content="${steps.1}"))
    site.admin.approve(run, 2)
    site.admin.until(run, "waiting")
    page.goto(f"{site.url}/runs/{run}")
    found += barriers(page)
    site.admin.decide(run, 4, "confirm")
    site.admin.until(run, "succeeded")
    for tab in ("", "/changes", "/result", "/record", "/raw"):
        page.goto(f"{site.url}/runs/{run}{tab}")
        found += barriers(page)
    assert found == []
