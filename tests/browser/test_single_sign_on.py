"""A browser signs in to a real server through a real provider, with passwords off."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import button, live
from tests.support.provider import running_provider

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # the provider's, on its threads


@pytest.fixture
def provider():
    with running_provider() as provider:
        yield provider


def test_signing_in_being_disabled_and_a_backup_without_single_sign_on(provider, new_server, visit, tmp_path):
    server = new_server(**provider.variables, AGENTUI_PASSWORDS="off").start("--only", "web")
    provider.knows("id-1", preferred_username="dana", groups=["engineers", "infra-team"])
    page = visit(f"{server.url}/runs")
    # The provider's page would fetch a stylesheet from the internet.
    page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.fulfill(body=""))

    def sign_on():
        button(page, "Sign in with Example ID").click()
        page.get_by_placeholder("sub").fill("id-1")
        button(page, "Authorize").click()

    sign_on()
    expect(live(page).locator(".who")).to_have_text("dana")
    assert page.url == f"{server.url}/runs"

    admin = visit(server.admin_link)
    admin.goto(f"{server.url}/pause")
    button(admin, "Pause all runs").click()
    expect(page.locator("#all-paused")).to_contain_text("All runs are paused.")
    admin.goto(f"{server.url}/team")
    admin.locator("#groups").get_by_role("link", name="dana").click()
    with admin.expect_navigation():
        button(admin, "Disable").click()
    page.goto(server.url)
    sign_on()
    expect(page.locator("main")).to_contain_text("The account dana is disabled.")

    server.command("backup", str(tmp_path / "backup.zip"))
    plain = new_server()
    plain.command("restore", str(tmp_path / "backup.zip"))
    assert plain.rows("SELECT username FROM runs_user WHERE subject = 'id-1'") == [("dana",)]
