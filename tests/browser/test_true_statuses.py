"""What a run's page says about a version, a step or the connection is true."""

import re

from playwright.sync_api import expect

from tests.support.browser import button, live
from tests.support.helpers import plan, step, wait_for
from tests.support.line import Line

READ = step(1, "read_file", path="README.md")
MENU = "Crème brûlée, café et thé à volonté pour les élèves.\n".encode("cp1252")


def test_a_revision_that_fails_or_changes_nothing_leaves_the_version_its_own_label(site, bea, look_at):
    run = site.admin.submit(plan(READ), task="Explain README.md")
    page, policy = look_at(f"/runs/{run}"), site.policy.read_text()
    label, setback = page.locator("#story .accent"), page.locator("#story .amber")

    def revise(api, comment):
        api.call("POST", f"/runs/{run}/revise", {"version": api.run(run)["version"], "comment": comment})
        api.until(run, "review")

    revise(site.admin, "Also read src/config.py")
    revise(bea, "Also read src/config.py")
    expect(setback).to_contain_text(re.compile(r"returned the same plan\s+bea asked"))
    expect(label).to_contain_text("admin asked: Also read src/config.py")
    bea.call("PUT", f"/runs/{run}/plan", {"version": 2, "plan": plan(READ)})
    site.policy.write_text("oops")
    try:
        revise(site.admin, "Make it shorter")
    finally:
        site.policy.write_text(policy)
    expect(setback).to_contain_text(re.compile(r"could not revise version 3\s+admin asked: Make it shorter"))
    expect(label).to_contain_text("bea saved version 3")
    expect(label).not_to_contain_text("Make it shorter")


def test_a_step_that_was_cancelled_under_way_is_not_called_not_run(site, look_at, tmp_path):
    held = step(1, "hold", tally=str(tmp_path / "tally"), gate=str(tmp_path / "gate"))
    page = look_at(f"/runs/{site.admin.start(plan(held, step(2, 'synthesize', 1)))}")
    expect(page.locator("#step-1")).to_have_attribute("data-status", "running")
    button(page, "Cancel run").click()
    button(page, "Cancel the run").click()
    expect(page.locator(".step .badge")).to_have_text(["Stopped part-way", "Not run"])


def test_the_page_stops_saying_that_the_server_cannot_be_reached_once_it_is_back(site, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    line = Line(page)
    line.cut()
    page.route("**/approve", lambda route: route.abort(), times=1)
    page.locator("#approve").click()
    expect(page.locator("#notice")).to_contain_text("cannot be reached")
    page.faults.clear()  # the browser and htmx both log the request that failed
    line.cut(is_up=True)
    expect(live(page).locator("#notice")).to_contain_text("The server is back")
    expect(page.locator("main")).not_to_contain_text("cannot be reached")
    page.locator("#approve").click()
    expect(page.locator("#notice")).to_be_empty()


def test_a_connection_that_dies_silently_is_noticed_and_replaced(site, bea, look_at):
    run = site.admin.submit(plan(READ))
    page = look_at(f"/runs/{run}")
    page.clock.install()
    line = Line(page)
    line.is_holding, line.is_up = True, False
    bea.call("POST", f"/runs/{run}/cancel")
    page.clock.fast_forward(41_000)
    expect(page.locator("#connection")).to_contain_text("Connection lost")
    wait_for(lambda: page.title() and not line.is_holding, "a new socket")
    line.is_up = True
    page.clock.fast_forward(41_000)
    expect(live(page).locator("#heading")).to_contain_text("Cancelled")


def test_a_confirmation_that_drift_withdrew_is_no_longer_shown(site, look_at):
    source = site.workspace / "source.txt"
    source.write_text("old")
    write = step(2, "write_file", 1, path="reports/drift.md", content="${steps.1}")
    run = site.admin.start(plan(step(1, "read_file", path="source.txt"), write))
    site.admin.until(run, "waiting")
    page = look_at(f"/runs/{run}")
    source.write_text("new")
    button(page, "Confirm step 2").click()
    expect(page.locator("#story")).to_contain_text("Back in review because a file changed")
    assert "step.confirmed" in site.admin.kinds(run)
    expect(page.locator("#step-2")).not_to_contain_text("Confirmed by")


def test_run_again_leaves_out_a_skipped_step_that_another_has_replaced(site, look_at):
    first, second = (step(n, "write_file", 1, path="reports/twice.md", content=f"{n}: ${{steps.1}}") for n in (2, 3))
    run = site.admin.start(plan(READ, first))
    site.admin.until(run, "waiting")
    site.admin.call("POST", f"/runs/{run}/pause")
    site.admin.decide(run, 2, "skip")
    site.admin.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": plan(READ, first, second)})
    site.admin.approve(run, 2)
    site.admin.until(run, "waiting")
    site.admin.decide(run, 3, "confirm")
    page = look_at(f"/runs/{run}")
    button(page, "Run again").click()
    expect(page.locator("#story")).to_contain_text(f"Step 2 is left out: run {run} skipped it")
    expect(page.locator("#approve")).to_be_enabled()
    assert site.admin.run(run + 1)["plan"]["steps"] == [READ, second]


def test_marking_a_step_as_done_says_first_which_steps_will_fail(site, look_at, tmp_path):
    broken = step(1, "count", tally=str(tmp_path / "no such folder/tally"))
    later = [step(2, "search", query="${steps.1}"), step(3, "wait", 1, seconds=0)]
    page = look_at(f"/runs/{site.admin.start(plan(broken, *later))}")
    expect(page.locator(".question")).to_contain_text("Step 2 uses that output, and will fail. Step 3 will go on")
    button(page, "It was done").click()
    expect(page.locator("#story")).to_contain_text("Replanned because step 2 failed")
    expect(page.locator("#step-1")).to_contain_text("A person marked this step as done, so it has no output")


def test_a_step_shows_each_warning_about_its_real_values_once(site, look_at):
    (site.workspace / "menu.txt").write_bytes(MENU)
    (site.workspace / "name.txt").write_text("menu.txt")
    steps = [
        step(1, "read_file", path="menu.txt"),
        step(2, "read_file", path="name.txt"),
        step(3, "read_file", path="${steps.2}"),
    ]
    run = site.admin.start(plan(*steps))
    page = look_at(f"/runs/{run}")
    site.admin.until(run, "succeeded")
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    for number in (1, 3):
        warning = page.locator(f"#step-{number} .finding.warn")
        expect(warning).to_have_count(1)
        expect(warning).to_be_visible()
        expect(warning).to_contain_text("menu.txt")


def test_a_question_shows_the_warnings_about_its_real_values_once(site, look_at):
    (site.workspace / "menu.txt").write_bytes(MENU)
    policy = site.policy.read_text()
    site.policy.write_text(policy + 'confirm = ["read_file"]\n')
    try:
        page = look_at(f"/runs/{site.admin.start(plan(step(1, 'read_file', path='menu.txt')))}")
        expect(page.locator(".question .finding.warn")).to_contain_text("which is a guess")
        expect(page.locator("#step-1 .finding.warn")).to_have_count(1)
    finally:
        site.policy.write_text(policy)
