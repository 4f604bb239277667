"""What an HTTP step makes of an answer: its redirects, its encoding, its JSON, and its wish for a wait."""

import asyncio
import gzip
import threading

import pytest

from runs.engine.retry_after import retry_after
from runs.engine.toolkit.http import Http, OutgoingRequest
from runs.engine.toolkit.targets import Target
from runs.engine.tools.http import HttpRequest
from runs.worker import attempt
from tests.support.helpers import plan, step
from tests.support.inline import statuses
from tests.support.projects import default_scope
from tests.support.site import Page, Site, moved

pytestmark = pytest.mark.usefixtures("sound_record")
JSON = {"Content-Type": "application/json"}
SIGN_IN = Page("<h1>Please sign in</h1>", headers={"Content-Type": "text/html"})


@pytest.fixture
def site(policy):
    site = Site()
    policy("max_replans = 0", f'[network]\nhosts = ["{site.host}"]')
    yield site
    site.close()


@pytest.fixture
def get(operator, site):
    def get(page):
        site.pages["/"] = page
        return operator.execute(plan(step(1, "http_get", url=site.url)))

    return get


@pytest.fixture
def post(operator, site):
    def post(page):
        site.pages["/"] = page
        return operator.execute(plan(step(1, "http_request", method="POST", url=site.url, json={"text": "Hello"})))

    return post


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_post_that_is_redirected_to_a_sign_in_page_is_unknown(post, site, status):
    site.pages["/login?session=abc"] = SIGN_IN
    run = post(moved("/login?session=abc", status))
    assert statuses(run) == ["waiting", "unknown"]
    assert f"`{site.url}/login`" in run["steps"][0]["error"]


@pytest.mark.parametrize(("status", "method"), [(303, "GET"), (307, "POST")])
def test_a_post_that_is_redirected_to_its_result_succeeds(post, site, status, method):
    site.pages["/7"] = Page({"id": 7})
    assert post(moved("/7", status))["result"] == {"status": 200, "body": {"id": 7}, "redirected_to": f"{site.url}/7"}
    assert site.requests[-1].method == method


def test_a_get_that_ends_on_another_page_says_where(get, site):
    site.pages["/login?session=abc"] = SIGN_IN
    assert get(moved("/login?session=abc"))["result"]["redirected_to"] == f"{site.url}/login"


# Each text has characters that the label's namesake in Python lacks, and that a browser reads all the same.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("Shift_JIS", "cp932", "①髙橋さん"),
        ("gb2312", "gb18030", "朱镕基 𠀀"),
        ("euc-kr", "cp949", "똠방각하"),
        ("ISO-8859-1", "cp1252", "“café” €5"),
    ],
)
@pytest.mark.parametrize(
    ("content_type", "head"),
    [
        ("text/html; charset=LABEL", '<meta charset="koi8-r">'),
        ("text/html", '<!-- <meta charset="koi8-r"> --><meta charset="LABEL">'),
        ("text/html", '<meta http-equiv="Content-Type" content="text/html; charset=LABEL">'),
    ],
    ids=["header", "meta", "http-equiv"],
)
def test_a_page_is_read_as_a_browser_reads_it(get, label, codec, text, content_type, head):
    page = f"{head.replace('LABEL', label)}\r\n<p>{text}"
    headers = {"Content-Type": content_type.replace("LABEL", label)}
    assert get(Page(page.encode(codec), headers=headers))["result"]["body"] == page


@pytest.mark.parametrize(
    ("content_type", "data", "body"),
    [
        ("text/html; charset=ISO-8859-1", "café".encode("utf-8-sig"), "café"),
        ("text/csv", "a,é\r\n".encode("utf-16"), "a,é\r\n"),
        ("application/xml", '<?xml version="1.0" encoding="koi8-r"?><a>да</a>'.encode("koi8-r"), "<a>да</a>"),
        ("text/markdown", "Add `<meta charset=euc-kr>` to the café".encode(), "to the café"),
        ("application/json", '["<meta charset=euc-kr>é"]'.encode(), ["<meta charset=euc-kr>é"]),
    ],
)
def test_other_kinds_of_text_are_read_by_their_own_rules(get, content_type, data, body):
    assert get(Page(data, headers={"Content-Type": content_type}))["result"]["body"][-len(body) :] == body


def test_a_binary_file_is_not_text_because_it_has_a_charset(get):
    image = Page(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(40), headers={"Content-Type": "image/png; charset=utf-8"})
    assert "binary file" in get(image)["error"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("12345678901234567890123", 12345678901234567890123),
        ("0.123456789012345678901", "0.123456789012345678901"),
        ("9007199254740993.0", "9007199254740993.0"),
        ("1e400", "1e400"),
        ("1e-400", "1e-400"),
        ("19.90", 19.9),
        ("0.10000000000000001", 0.1),
    ],
)
def test_a_number_in_json_keeps_its_digits(get, written, read):
    assert get(Page(f'{{"n": {written}}}', headers=JSON))["result"]["body"] == {"n": read}


def test_a_huge_number_reaches_a_later_request_unchanged(operator, site, policy):
    policy(tools=f'no_confirm = ["http_request"]\n[network]\nhosts = ["{site.host}"]')
    site.pages["/"] = Page({"id": 2**70 + 1})
    passing_on = step(2, "http_request", 1, method="POST", url=site.url, json={"id": "${steps.1.body.id}"})
    assert operator.execute(plan(step(1, "http_get", url=site.url), passing_on))["status"] == "succeeded"
    assert site.requests[1].body == b'{"id":1180591620717411303425}'


def test_json_that_gives_a_key_two_values_stays_text(get):
    assert get(Page('{"to": "a", "to": "b"}', headers=JSON))["result"]["body"] == '{"to": "a", "to": "b"}'
    assert get(Page('{"to": "a", "to": "a"}', headers=JSON))["result"]["body"] == {"to": "a"}


@pytest.mark.parametrize(
    "page",
    [
        Page("one,two", headers={"Content-Length": "500"}),
        Page("7\r\none,two\r\n", headers={"Transfer-Encoding": "chunked"}),
        Page(gzip.compress(b"one,two" * 99)[:-9], headers={"Content-Encoding": "gzip"}),
    ],
    ids=["short of its length", "no last chunk", "no end of the archive"],
)
def test_a_body_that_breaks_off_is_not_taken_for_whole(get, monkeypatch, page):
    monkeypatch.setattr(attempt, "_FIRST_PAUSE", 0)
    assert "gave no whole answer" in get(page)["error"]


def test_json_whose_beginning_parses_is_still_marked_as_cut(get):
    lines = gzip.compress(b'{"first": 1}' + b"\n" * 9_000_000 + b'{"second": 2}', 1)
    assert get(Page(lines, headers=JSON | {"Content-Encoding": "gzip"}))["result"].endswith("longer than 1 MB]")


def test_an_answer_may_take_nearly_all_of_the_tools_time(site):
    policy, may_answer = default_scope().policy_file.policy, threading.Event()
    site.pages["/"] = lambda _: may_answer.wait(60) and Page("At last")

    async def post_while_the_clock_jumps():
        sending = asyncio.create_task(Http(policy).send(OutgoingRequest("POST", Target.of_url(site.url), {})))
        while not site.requests:  # noqa: ASYNC110  (the site runs in a thread)
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        loop = asyncio.get_running_loop()
        real_time = loop.time
        loop.time = lambda: real_time() + HttpRequest.timeout - 5
        await asyncio.sleep(0.05)
        may_answer.set()
        return await sending

    assert asyncio.run(post_while_the_clock_jumps()).body == b"At last"


@pytest.mark.parametrize("status", [429, 503, 502, 504])
def test_a_read_waits_for_as_long_as_the_server_asks(get, monkeypatch, status):
    sleep, pauses = asyncio.sleep, []

    async def noted_sleep(seconds):
        pauses.append(seconds)
        await sleep(0)

    monkeypatch.setattr(asyncio, "sleep", noted_sleep)
    assert get([Page(status=status, headers={"Retry-After": "3"}), Page("Now")])["result"]["body"] == "Now"
    assert max(pauses) == 3


def test_a_wait_of_more_than_two_minutes_fails_the_step_at_once(get, site):
    assert "asks for a wait of 121 seconds" in get(Page(status=429, headers={"Retry-After": "121"}))["error"]
    assert len(site.requests) == 1


def test_a_post_is_not_sent_again_whatever_the_server_asks(post, site):
    assert statuses(post(Page(status=429, headers={"Retry-After": "0"})))[1] == "failed"
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    ("asked", "seconds"),
    [
        (" 3 ", 3),
        ("1.5", 1.5),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 37),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 37),
        ("Sun Nov  6 08:49:37 1994", 37),
        ("Sun, 06 Nov 1994 08:00:00 GMT", 0),
        *((unreadable, None) for unreadable in ("", "-1", "nan", "soon", "Sun, 06 Nov 99999999999 08:49:37 GMT")),
    ],
)
def test_retry_after_is_a_number_or_a_date_by_the_servers_clock(asked, seconds):
    assert retry_after({"retry-after": asked, "date": "Sun, 06 Nov 1994 08:49:00 GMT"}) == seconds
