from playwright.sync_api import expect

from tests.support.browser import barriers
from tests.support.helpers import plan, step

HIDE = """() => {
  Object.defineProperty(document, "hidden", { value: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def test_the_title_counts_what_waits_also_in_a_hidden_tab(site, look_at):
    page = look_at("/policy")
    expect(page).to_have_title("Policy · agentui")
    page.evaluate(HIDE)
    runs = [site.admin.submit(plan(step(1, "wait", seconds=0))) for _ in range(2)]
    expect(page).to_have_title("(2) Policy · agentui")
    expect(look_at("/runs")).to_have_title("(2) Runs · agentui")
    for run in runs:
        site.admin.call("POST", f"/runs/{run}/cancel")
    expect(page).to_have_title("Policy · agentui")


def test_the_api_reference_passes_the_csp_and_axe_and_fits_a_phone(site, visit):
    page = visit(f"{site.url}/api/v1/docs", viewport={"width": 390, "height": 800})
    expect(page.get_by_role("article").first).to_contain_text("Idempotency-Key")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert barriers(page) == []


def test_the_tools_page_fits_a_phone(look_at):
    page = look_at("/tools")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_pages_before_signing_in_pass_axe(site, visit):
    for path in ("/sign-in", "/sign-in/link?token=used", "/nowhere"):
        assert barriers(visit(site.url + path)) == [], path
