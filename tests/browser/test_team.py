from playwright.sync_api import expect

from tests.support.browser import barriers, button, live
from tests.support.helpers import ALL_TOOLS, plan, step, wait_for
from tests.support.server import Api


def test_a_person_is_added_signs_in_makes_a_token_and_is_disabled(site, look_at, visit):
    admin = look_at("/team", permissions=["clipboard-read", "clipboard-write"])
    assert barriers(admin) == []
    admin.get_by_label("Name").fill("reviewer")
    admin.get_by_role("radio", name="Auditor").check()
    button(admin, "Add").click()
    button(admin, "Make a sign-in link").click()
    button(admin, "Copy").click()
    expect(button(admin, "Copied")).to_be_visible()
    assert barriers(admin) == []

    own = visit(admin.evaluate("navigator.clipboard.readText()"))
    own.get_by_role("link", name="reviewer").click()
    own.get_by_label("Label of the new token").fill("nightly export")
    button(own, "Make a token").click()
    api = Api(site, own.locator(".secret code").inner_text())
    assert api.request("GET", "/runs").status_code == 200
    own.reload()
    expect(own.locator("#tokens li")).to_contain_text("nightly export")
    expect(own.locator(".secret")).to_have_count(0)
    own.once("dialog", lambda dialog: dialog.accept())
    button(own, "Revoke token").click()
    expect(own.locator("#tokens")).to_contain_text("There are none")
    assert api.request("GET", "/runs").status_code == 401

    button(admin, "Disable").click()
    expect(button(admin, "Enable")).to_be_visible()
    expect(own.locator("#connection")).to_contain_text("no longer live")
    own.reload()
    expect(own.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_new_token_stays_on_a_page_that_has_no_socket(site, look_at):
    page = look_at("/account")
    page.route_web_socket("**/live/**", lambda socket: socket.close(code=4000))
    page.reload()
    expect(page.locator("#connection")).to_have_attribute("data-state", "lost")
    for label in ("first", "second"):
        page.get_by_label("Label of the new token").fill(label)
        button(page, "Make a token").click()
        expect(page.locator("#tokens li").first).to_contain_text(label)
    assert Api(site, page.locator(".secret code").inner_text()).request("GET", "/runs").status_code == 200


def test_a_trial_policy_is_tried_and_then_appears_in_the_history(site, look_at):
    run = site.admin.submit(plan(step(1, "read_file", path="src/config.py")), "Find the endpoint")
    draft = ALL_TOOLS + '[paths]\ndeny = ["src/"]\n'
    page = look_at("/policy")
    assert barriers(page) == []
    page.get_by_role("link", name="Try a policy").click()
    box = live(page).get_by_label("Change the policy here")
    box.fill(draft + "oops")
    button(page, "Try it on past runs").click()
    expect(page.get_by_role("alert")).to_contain_text("line 5")
    expect(box).to_have_value(draft + "oops")
    box.fill(draft)
    button(page, "Try it on past runs").click()
    expect(page.locator(f"#judged-{run}")).to_contain_text("New Step 1: The policy denies src/")
    assert (barriers(page), site.policy.read_text()) == ([], ALL_TOOLS)
    page.locator(f"#judged-{run} a").click()
    live(page).goto(f"{site.url}/policy/draft")
    expect(box).to_have_value(draft)

    site.policy.write_text(draft)
    page.get_by_role("link", name="History").click()
    change = page.locator(".policy-change", has_text="In force")
    wait_for(lambda: page.reload() and change.count(), "the change to be recorded")
    expect(change.locator(".added").last).to_have_text('deny = ["src/"]')
    assert barriers(page) == []
