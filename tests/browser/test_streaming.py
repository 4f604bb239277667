import threading

from playwright.sync_api import expect

from tests.browser.test_live import markup
from tests.support.browser import live
from tests.support.helpers import ALL_TOOLS, plan, step, wait_for
from tests.support.line import Line
from tests.support.messages import KEY, say


def test_a_reply_that_comes_in_pieces_equals_a_fresh_load_also_after_a_reconnect(new_server, messages, visit):
    # Each piece, and what it adds to the page. None ends in a letter, which could begin the server's random key.
    pieces = [
        ("One,", "One,"),
        (" \n", " \n"),
        ("\n  <b>two</b> &", "\n  <b>two</b> &"),
        (f"amp; {KEY[:12]}", "amp; "),
        (f"{KEY[12:]} \u202e.\r", "[secret] U+202E."),
        ("\nWhile offline.", "\nWhile offline."),
        (" Online.", " Online."),
    ]
    gates = [threading.Event() for _ in pieces]
    messages.will(say(*(part for (text, _), gate in zip(pieces, gates, strict=True) for part in (text, gate))))
    server = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start()
    server.policy.write_text(ALL_TOOLS)
    page = visit(server.admin_link)
    line = Line(page)
    run = server.api().start(plan(step(1, "agent", goal="Answer")))
    page.goto(f"{server.url}/runs/{run}")
    live(page)

    def until_shown(count):
        shown = "".join(added for _, added in pieces[:count])
        wait_for(lambda: page.locator("#step-1 .stream > span").text_content() == shown, repr(shown))

    for number in range(5):
        until_shown(number + 1)
        if number == 4:
            line.cut()
            expect(page.locator("#connection")).to_contain_text("Connection lost")
        gates[number].set()
    line.cut(is_up=True)
    until_shown(6)
    gates[5].set()
    until_shown(7)
    assert markup(page) == markup(live(visit(page.url, storage_state=page.context.storage_state())))
    gates[6].set()
    expect(page.locator("#step-1 .stream")).to_have_count(0)
