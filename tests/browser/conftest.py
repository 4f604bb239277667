import pytest

from tests.support.browser import chromium, live, open_page
from tests.support.helpers import ALL_TOOLS
from tests.support.server import Server


# For one module at a time: while Playwright's event loop runs, Django refuses to use the database.
@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens pages, and fails the test if any of them logged an error."""
    pages = []

    def visit(url, **options):
        pages.append(open_page(browser, url, **options))
        return pages[-1]

    yield visit
    faults = [fault for page in pages for fault in page.faults]
    for page in pages:
        page.context.close()
    assert faults == []


@pytest.fixture(scope="module")
def site(tmp_path_factory, browser):
    """An offline server that a module shares, with the admin's token and signed-in cookies."""
    server = Server(tmp_path_factory.mktemp("site")).start()
    try:
        server.policy.write_text(ALL_TOOLS)
        server.admin = server.api()
        page = open_page(browser, server.admin_link)
        server.cookies = page.context.storage_state()
        page.context.close()
        yield server
    finally:
        server.stop()


@pytest.fixture
def look_at(site, visit):
    def look_at(path, **options):
        return live(visit(site.url + path, storage_state=site.cookies, **options))

    return look_at


@pytest.fixture(scope="module")
def bea(site):
    """A second person, who works through the API. `bea.link` signs her in to a browser, once."""
    link = site.user("bea", "operator")
    api = site.api("bea")
    api.link = link
    return api
