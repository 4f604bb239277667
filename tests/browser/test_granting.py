"""Two people give a grant from a departure, and one revokes it."""

from playwright.sync_api import expect

from tests.support.browser import barriers, button, live
from tests.support.outside import ServedAgent


def test_a_grant_is_tried_given_approved_and_revoked(site, look_at, visit, bea):
    site.policy.write_text('approvals = 2\n[tools]\nallow = ["claude-code"]')
    agent = ServedAgent(site)
    agent.begin(folder="/home/ann/shop")
    agent.ask("Bash", command="git push --force")
    bea.call("POST", f"/runs/{agent.run}/calls/k1/decision", {"decision": "deny"})
    agent.ask("Bash", command="git push origin cart", description="Push the branch")
    watching, page = look_at(f"/runs/{agent.run}"), look_at(f"/runs/{agent.run}")

    page.get_by_role("link", name="Allow calls like this").click()
    pattern, outlook = page.get_by_label("Value or pattern of command"), page.locator("#outlook")
    pattern.fill("git *")
    expect(outlook).to_contain_text("amounts to any command")
    expect(outlook.locator(".unwanted")).to_contain_text("git push --force")
    assert barriers(page) == []
    pattern.fill("git push origin *")
    expect(outlook).to_contain_text("let through 1 of the latest 2 calls")
    page.get_by_label("Until a date").check()
    button(page, "Give this grant").click()
    expect(watching.locator("#grants")).to_contain_text("Needs 1 more approval")

    second = live(visit(bea.link))
    second.get_by_role("link", name="Permissions").click()
    assert barriers(second) == []
    second.get_by_role("link", name="Review grant").click()
    button(second, "Approve this grant").click()
    expect(second.locator("h1")).to_contain_text("In force")
    expect(watching.locator("#outside-call-2")).to_contain_text("grant 1")
    assert agent.decision("Bash", command="git push origin main") == "allow"

    button(second, "Revoke").click()
    expect(watching.locator("#grants")).to_be_hidden()
    assert agent.decision("Bash", command="git push origin next") == "pending"
