import httpx2
from playwright.sync_api import expect

from tests.support.browser import barriers, button


def test_a_link_outlasts_its_preview_and_leads_to_setting_a_password(site, visit):
    link = site.user("olive", "operator")
    assert httpx2.get(link, trust_env=False, follow_redirects=True).status_code == 200
    page = visit(f"{site.url}/sign-in")
    page.goto(link)
    expect(page.get_by_role("heading")).to_have_text("Sign in as olive")
    assert barriers(page) == []
    button(page, "Sign in and set a password").click()
    for label in ("New password", "New password again"):
        page.get_by_label(label, exact=True).fill("a long enough phrase")
    button(page, "Save the password").click()
    expect(page.get_by_text("Your password is saved")).to_be_visible()

    later = visit(link)
    expect(later.get_by_text("This link has been used")).to_be_visible()
    later.goto(f"{site.url}/sign-in")
    later.get_by_label("Name").fill("olive")
    later.get_by_label("Password").fill("a long enough phrase")
    button(later, "Sign in").click()
    expect(later.get_by_role("link", name="olive")).to_be_visible()
