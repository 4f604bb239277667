import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support.helpers import from_npm, missing

_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        missing("chromium", "Install it with your package manager, as in: apt-get install chromium")
    expect.set_options(timeout=45_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


def open_page(browser, url, **options):
    """A page in a browser profile of its own. What goes wrong in it is collected in `page.faults`.

    At a live sign-in link, it presses the button.
    """
    page = browser.new_context(**{"viewport": {"width": 1360, "height": 900}} | options).new_page()
    page.faults = []
    page.on("pageerror", lambda error: page.faults.append(error.stack or str(error)))
    # A refusal is an answer with a 4xx status, which the browser logs by itself.
    page.on("console", lambda m: m.type == "error" and "status of 4" not in m.text and page.faults.append(m.text))
    if page.goto(url).ok and "/sign-in/link" in page.url:
        with page.expect_navigation():
            button(page, "Only sign in").click()
    return page


def live(page):
    expect(page.locator("#connection")).to_have_attribute("data-state", "live")
    return page


def button(scope, name):
    return scope.get_by_role("button", name=name)


def paste(cell, text):
    cell.evaluate(
        """(cell, text) => {
            const clipboardData = new DataTransfer();
            clipboardData.setData("text", text);
            cell.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true, cancelable: true}));
        }""",
        text,
    )


def open_editor(page, number):
    page.locator(f"#step-{number} > details > summary").focus()
    page.keyboard.press("e")
    editor = page.locator(f"#editor-{number}")
    expect(editor.get_by_label("description")).to_be_visible()
    return editor


def barriers(page):
    """What axe-core finds serious on the page as it stands."""
    if not page.evaluate("'axe' in window"):
        page.evaluate(from_npm("axe-core/axe.min.js").read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    return [(v["id"], node["html"]) for v in found if v["impact"] in ("serious", "critical") for node in v["nodes"]]
