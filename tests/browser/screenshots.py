"""Photograph the pages of a real offline server: `make screenshots`. With a folder as argument, all of them."""

import os
import sys
import tempfile
from itertools import chain
from pathlib import Path

from playwright.sync_api import expect

from tests.support.browser import button, chromium, live, open_page
from tests.support.helpers import ROOT, plan, step
from tests.support.outside import CART_PLAN, ServedAgent, write_policy
from tests.support.server import Server

IN_THE_DOCS = ("preview", "review", "confirm", "replan", "tree", "audit", "departure", "plan-document")
BLOCKED = "Compare the endpoint in src/config.py with .env.local and save a report"


def journey(page):
    """Yields a name whenever the page is worth a picture."""
    yield "inbox-empty"
    home = page.url
    button(page, "Rename team_for").click()
    expect(page.locator("#preview")).to_have_attribute("data-state", "ready")
    yield "preview-blocked"
    button(page, "Let plans change").click()
    expect(page.locator("#approve")).to_be_enabled()
    yield "preview"
    page.locator("#approve").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    yield "applied"
    page.get_by_role("link", name="See the diff").click()
    yield "files"
    page.goto(home)
    page.get_by_label("What should the agent do?").fill(BLOCKED)
    page.get_by_label("Preview it").uncheck()
    button(page, "Submit the task").click()
    expect(page.locator("#approve")).to_be_disabled()
    yield "review"
    page.locator("[aria-invalid=true]").fill("src/llm.py")
    button(page.locator("#step-2"), "Save").click()
    expect(page.locator("#approve")).to_be_enabled()
    button(page.locator("#step-5"), "Edit step").click()
    expect(button(page, "Save the step")).to_be_visible()
    yield "editor"
    button(page, "Discard").click()
    button(page, "Ask for a revision").click()
    yield "dialog"
    button(page, "Go back").click()
    page.locator("#approve").click()
    expect(button(page, "Confirm step")).to_be_visible()
    page.locator("#step-4").evaluate("step => step.scrollIntoView()")
    yield "confirm"
    run = page.url
    page.goto(home)
    yield "inbox"
    page.goto(run)
    button(live(page), "Confirm step").click()
    expect(page.locator("#heading")).to_contain_text("Succeeded")
    yield "done"
    for name in ("Versions", "Result", "Record", "JSON", "Runs", "Policy"):
        page.get_by_role("link", name=name, exact=True).click()
        yield name.lower()
    page.get_by_role("link", name="New task").click()
    button(page, "Fails and replans").click()
    page.locator("#approve").click()
    expect(page.locator("#story")).to_contain_text("Replanned")
    yield "replan"
    page.get_by_role("link", name="Versions", exact=True).click()
    yield "replan-changes"
    for example, name in (("Make 24", "tree"), ("Fit three meetings", "schedule")):
        page.get_by_role("link", name="New task").click()
        button(page, example).click()
        expect(page.locator("#approve")).to_be_enabled()
        yield f"{name}-review"
        page.locator("#approve").click()
        expect(page.locator("#heading")).to_contain_text("Succeeded")
        if name == "tree":
            page.locator(".tree .fold > button:visible").last.click()
        page.locator(".tree .best > button").nth(1).click()
        expect(page.locator("#selected")).to_contain_text("Selected thought")
        yield name
    page.get_by_role("link", name="Audit").click()
    page.get_by_role("link", name="Decisions").click()
    page.get_by_role("link", name="confirmed step").click()
    yield "evidence"
    page.get_by_role("link", name="Audit").first.click()
    page.get_by_label("File or folder").fill("reports")
    button(page, "Search").click()
    page.wait_for_url("**/audit?file=reports")
    yield "audit"
    page.get_by_role("link", name="Overview").click()
    yield "overview"


def outside_agents(page, server):
    """Like `journey`, for a departure from a plan and for a plan that comes as a document."""
    allowed, no_paths = '["status", "scale", "announce", "claude-code"]', 'path_args = {"*" = []}'
    write_policy(server.policy, allow=allowed, tools=no_paths, rest='[paths]\nwrite = ["**"]')
    admin = server.api()
    agent = ServedAgent(server)
    steps = [
        step(1, "scale", service="checkout", replicas=6) | {"description": "Scale checkout up"},
        step(2, "scale", 1, service="search", replicas=4) | {"description": "Scale search up"},
        step(3, "announce", 2, text="Ready for the sale.") | {"description": "Tell the team"},
    ]
    agent.begin(plan(*steps), admin, task="Get the shop ready for tonight's sale")
    for tool, args in [
        ("status", {"service": "checkout"}),
        ("scale", steps[0]["args"]),
        ("status", {"service": "search"}),
    ]:
        agent.ask(tool, **args)
        agent.report()
    agent.ask("scale", service="search", replicas=12)
    page.goto(f"{server.url}/runs/{agent.run}")
    yield "departure"
    agent.begin(task="The cart's total is sometimes a cent off. Find out why, and fix it.", folder="/srv/shop")
    agent.ask("ExitPlanMode", plan=CART_PLAN, paths=["src/cart.py", "tests/"], commands=["pytest *"])
    remark = {"passage": "half to even", "comment": "Our invoices round half up. Keep to that."}
    admin.call("POST", f"/runs/{agent.run}/calls/{agent.key}/comments", remark)
    page.goto(f"{server.url}/runs/{agent.run}")
    yield "plan-document"


def main(folder=None, scheme="light", width="1360"):
    for name in [name for name in os.environ if name.startswith(("ANTHROPIC_", "AGENTUI_", "DATABASE_URL"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        # A run's page shows the end of its workspace's path, which should not be a temporary name.
        home = Path(scratch, ".local/share/agentui")
        home.mkdir(parents=True)
        server = Server(home, DJANGO_SETTINGS_MODULE="agentui.settings").start()
        try:
            page = open_page(
                browser, server.admin_link, color_scheme=scheme, viewport={"width": int(width), "height": 900}
            )
            for name in chain(journey(page), outside_agents(page, server)):
                if folder or name in IN_THE_DOCS:
                    live(page).screenshot(path=Path(folder or ROOT / "docs/images") / f"{name}.png")
            assert not page.faults, page.faults
        finally:
            server.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
