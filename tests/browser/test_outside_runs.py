"""Two people follow an outside agent, and decide on its calls and its plan."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import barriers, button, live, open_page
from tests.support.helpers import plan, step
from tests.support.outside import CART_PLAN, ServedAgent, write_policy

ALLOWED = '["status", "scale", "announce", "claude-code"]'


@pytest.fixture(scope="module")
def anns_cookies(site, browser):
    page = open_page(browser, site.user("ann", "operator"))
    yield page.context.storage_state()
    page.context.close()


@pytest.fixture(scope="module")
def agent(site):
    return ServedAgent(site)


@pytest.fixture
def both(site, agent, anns_cookies, visit, look_at):
    """Opens the agent's run for ann and for the admin."""
    write_policy(site.policy, allow=ALLOWED, rest='[paths]\nwrite = ["**"]')
    return lambda: (
        live(visit(f"{site.url}/runs/{agent.run}", storage_state=anns_cookies)),
        look_at(f"/runs/{agent.run}"),
    )


def select(block, words):
    block.evaluate(
        """(block, words) => {
            const nodes = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
            while (nodes.nextNode() && !nodes.currentNode.data.includes(words));
            const [node, start] = [nodes.currentNode, nodes.currentNode.data.indexOf(words)];
            getSelection().setBaseAndExtent(node, start, node, start + words.length);
        }""",
        words,
    )


def test_calls_stream_in_and_an_open_line_gets_its_result(agent, both):
    agent.begin()
    ann, admin = both()
    agent.ask("status", service="web")
    ann.locator("#outside-call-1 summary").click()
    expect(ann.locator("#outside-call-1 .body")).to_contain_text("Allowed by the policy")
    agent.report(output=[{"pod": "web-1", "ready": True}, {"pod": "web-2", "ready": False}])
    expect(ann.locator("#outside-call-1 table")).to_contain_text("web-2")
    agent.ask("announce", text="Hello")
    ann.get_by_label("Message to the agent").fill("Not yet")
    button(admin, "Refuse").click()
    expect(ann.locator("#heading")).to_contain_text("1 refused call")
    expect(ann.locator("#rescued")).to_contain_text("Not yet")
    expect(ann.locator("#outside-call-1 table")).to_be_visible()
    button(admin, "End the run").click()
    button(admin, "End it now").click()
    expect(ann.locator("#heading")).to_contain_text("Cancelled")


def test_an_edit_by_one_person_is_never_allowed_unseen_by_the_other(site, agent, both):
    agent.begin(plan(step(1, "scale", service="web", replicas=3)), site.admin)
    write_policy(site.policy, top="approvals = 2")
    agent.ask("scale", service="web", replicas=9)
    ann, admin = both()
    assert barriers(ann) == []
    button(ann, "Edit…").click()
    ann.get_by_label("replicas").fill("few")
    button(ann, "Allow as edited").click()
    expect(ann.locator("#editor-call-1 .refusal")).to_contain_text("blocked")
    agent.ask("status", "read", service="web")
    expect(ann.locator("#outside-call-2")).to_be_visible()
    ann.reload()
    expect(live(ann).get_by_label("replicas")).to_have_value("few")
    ann.get_by_label("replicas").fill("4")
    button(ann, "Allow as edited").click()
    expect(ann.locator("#departure-1")).to_contain_text("You have approved it.")

    expect(admin.locator("#departure-1")).to_contain_text("Edited by ann")
    allow = admin.get_by_role("button", name="Allow", exact=True)
    allow.click()
    expect(admin.locator("#notice")).to_contain_text("call 1 has changed since you first saw it")
    assert agent.calls[0]["state"] == "departed"
    button(admin, "I have read it again").click()
    allow.click()
    expect(ann.locator("#outside-call-1")).to_contain_text("by ann and admin")
    assert agent.calls[0]["args"] == {"service": "web", "replicas": 4}


def test_a_plan_is_commented_on_sent_back_edited_and_approved(agent, both):
    agent.begin(folder="/srv/shop")
    ann, admin = both()
    agent.ask("ExitPlanMode", plan=CART_PLAN, paths=["src/cart.py"], commands=["pytest -q"])
    block = ann.locator(".piece", has_text="half to even")
    select(block, "half to even")
    button(block, "Comment on").click()
    ann.get_by_label("Your comment").fill("Round half up")
    button(ann, "Send back").click()
    expect(ann.locator("#notice")).to_contain_text("your comment on the plan is not sent")
    button(ann, "Add the comment").click()
    expect(admin.locator(".piece .comments")).to_contain_text("Round half up")
    assert barriers(admin) == []
    button(admin, "Send back").click()
    expect(ann.locator("#outside-call-1")).to_contain_text("Sent back")
    assert "> half to even\nann: Round half up" in agent.answer()["message"]

    revised = CART_PLAN.replace("half to even", "half up")
    agent.ask("ExitPlanMode", plan=revised, paths=["src/cart.py"], commands=["pytest -q"])
    expect(ann.locator("#departure-2 .file-diff .added")).to_contain_text("half up")
    button(ann, "Edit…").click()
    ann.get_by_label("plan", exact=True).fill(f"{revised}4. Run the linter.\n")
    ann.get_by_label("commands").fill("pytest -q\nruff check")
    button(ann, "Save the edit").click()
    expect(admin.locator(".granted")).to_contain_text("ruff check")
    button(ann, "Approve the plan").click()
    admin.locator("#approved-document summary").first.click()
    expect(admin.locator("#approved-document .piece").last).to_have_text("Run the linter.")
    assert agent.answer()["args"]["plan"].endswith("4. Run the linter.\n")
