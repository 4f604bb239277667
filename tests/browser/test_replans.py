from playwright.sync_api import expect

from tests.support.browser import button
from tests.support.helpers import plan, step
from tests.support.messages import KEY


def test_the_replanning_example_keeps_finished_work_and_is_fixed_in_place(site, look_at):
    page = look_at("/runs/new")
    button(page, "Fails and replans").click()
    page.locator("#approve").click()
    expect(page.locator("#story")).to_contain_text("Replanned because step 2 did not give what was expected")
    expect(page.locator("#heading")).to_contain_text("replan 1 of 2")
    expect(page.locator("#step-1")).to_contain_text("Done, locked")
    expect(page.locator("#step-1 button")).to_have_text(["Comment"])
    page.locator("#step-4").get_by_label("query").fill("MAX_RETRIES")
    button(page.locator("#step-4"), "Save").click()
    expect(page.locator("#approve")).to_contain_text("Approve version 3")
    expect(page.locator("#story")).to_contain_text("Replanned because")
    page.locator("#approve").click()
    expect(page.locator("#answer")).to_contain_text("MAX_RETRIES = 3")
    page.get_by_role("link", name="Versions", exact=True).click()
    expect(page.locator(".cause")).to_contain_text("Replan 1: step 2 did not give what was expected")
    expect(page.locator(".cause")).to_contain_text("kept step 1 · edited, and as version 3 approved by admin")


def test_the_page_flags_a_reversal_and_an_unchanged_revision(new_server, messages, visit):
    def report(path):
        return step(2, "write_file", 1, path=path, content="Hello")

    failing = step(1, "read_file", path="README.md", start_line=999)
    again = plan(step(1, "read_file", path="README.md"), report("reports/all.md"), explanation="Read it whole.")
    messages.will(
        again, again | {"steps": [again["steps"][0] | {"id": 3}, report("reports/all.md") | {"depends_on": [3]}]}
    )
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start()
    api = server.api()
    run = api.submit(plan(failing, report("reports/all.md")))
    api.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": plan(failing, report("reports/team.md"))})
    page = visit(server.admin_link)
    page.goto(f"{server.url}/runs/{run}")
    page.locator("#approve").click()
    for text in ("Replanned because step 1 failed", "Read it whole.", "Step 2 undoes an edit by admin"):
        expect(page.locator("#story")).to_contain_text(text)
    expect(page.locator("#step-2 .was")).to_contain_text("reports/team.md reports/all.md")
    button(page, "Ask for a revision").click()
    page.get_by_label("What should change?").fill("Keep my path")
    button(page, "Ask the planner").click()
    expect(page.locator("#story")).to_contain_text("The planner returned the same plan")


def test_a_file_that_changes_under_review_stops_the_approval_once(site, look_at):
    source = site.workspace / "source.txt"
    source.write_text("old")
    run = site.admin.submit(
        plan(step(1, "read_file", path="source.txt"), step(2, "write_file", 1, path="reports/d.md", content="x"))
    )
    page = look_at(f"/runs/{run}")
    source.write_text("new")
    expect(page.locator("#step-1 .finding.warn")).to_contain_text("source.txt was changed")
    page.locator("#approve").click()
    expect(page.locator("#story")).to_contain_text("Back in review because a file changed")
    button(page, "I have seen version 2").click()
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")


def test_a_run_is_paused_edited_and_approved_again(site, look_at, tmp_path):
    held = step(1, "hold", tally=str(tmp_path / "tally"), gate=str(tmp_path / "gate"))
    run = site.admin.start(plan(held, step(2, "read_file", 1, path="README.md")))
    page = look_at(f"/runs/{run}")
    expect(page.locator("#step-1")).to_have_attribute("data-status", "running")
    button(page, "Pause").click()
    expect(page.locator("#bar")).to_contain_text("Pausing: step 1 will finish first")
    (tmp_path / "gate").touch()
    expect(page.locator("#bar")).to_contain_text("You can edit the remaining steps")
    page.locator("#step-2 > details > summary").click()
    button(page, "Edit step").click()
    page.get_by_label("end_line").fill("1")
    button(page, "Save the step").click()
    button(page, "Approve version 2").click()
    assert site.admin.until(run, "succeeded")["result"] == "# Ticket sorter\n"
