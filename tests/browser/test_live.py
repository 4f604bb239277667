import re

from playwright.sync_api import expect

from tests.support.browser import button, live
from tests.support.helpers import plan, step, wait_for
from tests.support.line import Line

WRITE = {"path": "reports/live.md", "content": "${steps.1}"}


def hold(number, folder, *depends_on):
    return step(number, "hold", *depends_on, tally=str(folder / "tally"), gate=str(folder / f"{number}"), note="text")


def markup(page):
    html = page.locator("main").evaluate(
        """main => [...main.querySelectorAll("*")].map(e =>
            e.tagName + [...e.attributes].map(a => ` ${a.name}=${a.value}`).sort().join("") +
            [...e.childNodes].filter(n => n.nodeType === 3 && !e.dateTime).map(n => n.data).join("").trim())"""
    )
    return [re.sub(r" (data-htmx-powered=true|class=(?= |$))", "", line) for line in html]


def test_promise_7_after_going_offline_the_page_equals_a_fresh_load(site, look_at, tmp_path):
    run = site.admin.start(plan(hold(1, tmp_path), hold(2, tmp_path, 1), step(3, "write_file", 2, **WRITE)))
    page = look_at(f"/runs/{run}")
    line = Line(page)
    expect(page.locator("#step-1 .stream")).to_have_text("holding text.")
    line.cut()
    expect(page.locator("#connection")).to_contain_text("Connection lost")
    (tmp_path / "1").touch(), (tmp_path / "2").touch()
    site.admin.until(run, "waiting")
    expect(page.locator("#step-1")).to_have_attribute("data-status", "running")
    line.cut(is_up=True)
    expect(button(live(page), "Confirm step 3")).to_be_visible()
    assert markup(page) == markup(look_at(f"/runs/{run}"))


def test_a_reload_shows_the_buttons_that_a_missed_message_held(site, look_at, tmp_path):
    run = site.admin.start(plan(hold(1, tmp_path), step(2, "write_file", **WRITE)))
    page = look_at(f"/runs/{run}")
    Line(page).cut()
    (tmp_path / "1").touch()
    site.admin.until(run, "waiting")
    expect(button(page, "Confirm step 2")).to_have_count(0)
    page.reload()
    button(page, "Confirm step 2").click()
    assert site.admin.until(run, "succeeded")["steps"][1]["output"]["bytes"] == 4


def test_typing_focus_scroll_and_open_sections_survive_updates(site, look_at, tmp_path):
    steps = [step(1, "read_file", path="src/llm.py"), step(2, "write_file", **WRITE), hold(3, tmp_path)]
    run = site.admin.start(plan(*steps, *(hold(n, tmp_path, n - 1) for n in (4, 5))))
    page = look_at(f"/runs/{run}", viewport={"width": 1200, "height": 600})
    comment = page.locator("#step-2-comment")
    expect(comment).to_be_visible()
    page.locator("#step-1 > details > summary").click()
    comment.press_sequentially("Looks good")
    comment.press("ArrowLeft")
    page.locator("#step-1 .output").evaluate("text => text.scrollTop = 40")
    scrolled = page.evaluate("scrollY")
    for number in (3, 4, 5):
        (tmp_path / str(number)).touch()
        expect(page.locator(f"#step-{number}")).to_have_attribute("data-status", "succeeded")
    page.keyboard.type("!")
    expect(comment).to_have_value("Looks goo!d")
    expect(page.locator("#step-1 .output")).to_be_visible()
    assert page.evaluate("scrollY") == scrolled > 0
    assert page.locator("#step-1 .output").evaluate("text => text.scrollTop") == 40
    page.keyboard.press("Enter")
    button(page, "Skip").click()
    assert site.admin.until(run, "succeeded")["steps"][1]["status"] == "skipped"


def test_the_inbox_and_the_run_list_follow_a_run(site, look_at):
    inbox, runs = look_at("/"), look_at("/runs")
    run = site.admin.submit(plan(step(1, "read_file", path=".env")), task="Look at the secrets")
    expect(inbox.locator(f"#waiting-{run}")).to_contain_text("1 blocked")
    expect(runs.locator(f"#row-{run}")).to_contain_text("Needs review")
    page = look_at(f"/runs/{run}")
    button(page, "Cancel run").click()
    button(page, "Cancel the run").click()
    expect(inbox.locator(f"#waiting-{run}")).to_have_count(0)
    expect(runs.locator(f"#row-{run}")).to_contain_text("Cancelled")


def test_promise_9_markup_in_a_task_a_file_or_a_result_stays_text(site, look_at):
    hostile = '<script>window.ran=1</script><img src=x onerror="window.ran=1"></hx-partial></template> ${steps.1}'
    (site.workspace / "notes.md").write_text(f"{hostile}\n\n[link](javascript:window.ran=1) ![image](/healthz)\n")
    steps = [step(1, "read_file", path="notes.md") | {"description": hostile}, step(2, "write_file", **WRITE)]
    run = site.admin.submit(plan(*steps), task=hostile)
    page = look_at(f"/runs/{run}")
    page.locator("#approve").click()
    for part in ("#heading", "#step-1 .description", "#answer", "#step-2 .question .lines"):
        expect(page.locator(part)).to_contain_text(hostile)
    expect(page.locator("main img, main script, #answer a[href^=javascript]")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def test_a_replan_that_came_while_the_page_was_away_is_approved_once_it_is_seen(site, look_at):
    run = site.admin.submit(plan(step(1, "read_file", path="README.md", start_line=999)))
    page = look_at(f"/runs/{run}")
    line = Line(page)
    line.cut()
    site.admin.call("POST", f"/runs/{run}/approve", {"version": 1})
    wait_for(lambda: site.admin.run(run)["replans"], "the replan")
    expect(page.locator("#approve")).to_contain_text("Approve version 1")
    line.cut(is_up=True)
    button(page, "Approve version 2").click()
    expect(page.locator("#notice")).to_contain_text("Version 2 was made because step 1 failed")
    button(page, "I have seen version 2").click()
    button(page, "Approve version 2").click()
    expect(page.locator("#heading")).to_contain_text("replan 2 of 2")
