import gzip
import json
import ssl

import pytest

from runs.engine.toolkit import http
from runs.engine.tools.http import HttpRequest
from runs.models import Content, Event
from runs.worker import attempt
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import codes, statuses
from tests.support.messages import KEY, Fail
from tests.support.site import HANG_UP, Page, Site, moved, tls_for_localhost

SECRET_PATH, TOKEN = "/hooks/T0SECRET/b7c1e9f2a4", "token-5f2c9e1d77"

pytestmark = pytest.mark.usefixtures("sound_record")


@pytest.fixture
def allow(home, monkeypatch):
    monkeypatch.setattr(attempt, "_FIRST_PAUSE", 0)

    def write(*hosts, top="max_replans = 0"):
        endpoints = '[endpoints]\nteam = { url_env = "TEAM_HOOK", token_env = "TEAM_TOKEN" }'
        home.policy.write_text(f'{top}\n[tools]\nallow = ["*"]\n[network]\nhosts = {list(hosts)}\n{endpoints}')

    return write


@pytest.fixture
def other():
    site = Site()
    yield site
    site.close()


@pytest.fixture
def site(allow, monkeypatch):
    site = Site()
    monkeypatch.setenv("TEAM_HOOK", site.url + SECRET_PATH)
    monkeypatch.setenv("TEAM_TOKEN", TOKEN)
    allow(site.host)
    yield site
    site.close()


def get(site, path="/"):
    return plan(step(1, "http_get", url=site.url + path))


def post(id=1):
    return step(id, "http_request", method="POST", endpoint="team", json={"text": f"Hello {id}"})


def stored():
    return "".join([*Content.objects.values_list("body", flat=True), *Event.objects.values_list("body", flat=True)])


@pytest.mark.parametrize(
    ("page", "body"),
    [
        (Page({"items": [1]}), {"items": [1]}),
        (Page("café"), "café"),
        (Page("café".encode("latin-1"), headers={"Content-Type": "text/plain; charset=latin-1"}), "café"),
        (Page("{broken", headers={"Content-Type": "application/json; charset=nonsense"}), "{broken"),
        (Page(gzip.compress(b"packed"), headers={"Content-Encoding": "gzip"}), "packed"),
    ],
)
def test_body_is_read_as_it_is_labelled(operator, site, page, body):
    site.pages["/"] = page
    assert operator.execute(get(site))["result"] == {"status": 200, "body": body}


@pytest.mark.parametrize(
    ("page", "said"), [(Page("No such page", 404), "404 Not Found: No such page"), (Page(b"\0\1\2\xff" * 9), "binary")]
)
def test_failure_names_its_cause_and_is_not_retried(operator, site, page, said):
    site.pages["/"] = page
    assert said in operator.execute(get(site))["error"]
    assert len(site.requests) == 1


def test_read_is_retried_after_a_temporary_error(operator, site):
    site.pages["/"] = [Page(status=503), HANG_UP, Page("at last")]
    assert operator.execute(get(site))["result"]["body"] == "at last"


def test_endless_body_is_cut(operator, site):
    site.pages["/"] = Page(gzip.compress(b"a" * 50_000_000, 1), headers={"Content-Encoding": "gzip"})
    result = operator.execute(get(site))["result"]
    assert (len(result) <= 1_000_000, result.endswith("longer than 1 MB]")) == (True, True)


def test_each_redirect_is_checked(operator, site, other, allow):
    site.pages["/"], other.pages["/there"] = moved(f"{other.url}/there"), Page("there")
    assert f"`{other.host}` is a private address" in operator.execute(get(site))["error"]
    assert other.requests == []
    allow(site.host, other.host)
    assert operator.execute(get(site))["result"]["body"] == "there"


def test_redirects_end(operator, site):
    site.pages["/"] = moved("/")
    assert "more than 5 times" in operator.execute(get(site))["error"]


def test_token_is_not_passed_on_to_another_host(operator, site, other, allow):
    allow(site.host, other.host)
    site.pages[SECRET_PATH], other.pages["/"] = moved(other.url, 307), Page("ok")
    assert statuses(operator.execute(plan(post()))) == ["succeeded", "succeeded"]
    assert site.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert (other.requests[0].body, "Authorization" in other.requests[0].headers) == (b'{"text":"Hello 1"}', False)


def test_post_whose_redirect_is_refused_may_have_happened(operator, site, other):
    site.pages[SECRET_PATH] = moved(other.url, 303)
    assert statuses(operator.execute(plan(post()))) == ["waiting", "unknown"]


def test_promise_4_a_lost_answer_is_unknown_and_a_retry_has_the_same_key(operator, site):
    site.pages[SECRET_PATH] = [HANG_UP, Page("ok"), Page("ok"), Page("ok")]
    run = operator.execute(plan(post(1), post(2) | {"depends_on": [1]}))
    assert (statuses(run), len(site.requests)) == (["waiting", "unknown", "pending"], 1)
    assert operator.decide(run["id"], 1, "retry")["status"] == "succeeded"
    operator.execute(plan(post(1)))
    first, again, second, other_run = (request.headers["Idempotency-Key"] for request in site.requests)
    assert first == again
    assert len({first, second, other_run}) == 3


@pytest.mark.parametrize(
    ("page", "status"), [(Page(status=504), "unknown"), (moved("/", 301), "unknown"), (Page(status=400), "failed")]
)
def test_promise_4_a_post_is_not_called_failed_or_done_unless_its_server_says_so(operator, site, page, status):
    site.pages = {SECRET_PATH: page, "/": Page("The front page")}
    assert (statuses(operator.execute(plan(post())))[1], len(site.requests)) == (status, 1)


def test_no_half_of_a_secret_is_left_where_text_is_cut(operator, site, home, claude):
    site.pages["/"] = Page("x" * 288 + TOKEN, 400)
    (home.workspace / "long").write_text("needle " + "x" * 282 + TOKEN + "x" * 50)
    claude.will(Fail(400, message="x" * 288 + KEY))
    assert "[secret]" in operator.execute(get(site))["error"]
    assert "[secret]" in operator.execute(plan(step(1, "search", query="needle")))["result"]["items"][0]["text"]
    assert "[secret]" in operator.execute(plan(step(1, "agent", goal="Look")))["error"]


def test_slow_side_effect_is_unknown(operator, site, monkeypatch):
    monkeypatch.setattr(HttpRequest, "timeout", 0.5)
    site.pages[SECRET_PATH] = lambda _: wait_for(lambda: site.pages.get("release")) and HANG_UP
    assert statuses(operator.execute(plan(post()))) == ["waiting", "unknown"]
    site.pages["release"] = True


@pytest.mark.parametrize("status", [200, 404])
def test_secrets_that_a_server_echoes_are_not_stored(operator, site, status):
    site.pages[SECRET_PATH] = lambda seen: Page({"path": seen.path, "key": seen.path[-10:]} | seen.headers, status)
    run = operator.submit(plan(post()), task=f"Post to {site.url}{SECRET_PATH} with {TOKEN}")
    assert "[secret]" in json.dumps(operator.approve(run)["steps"])
    assert [secret for secret in (TOKEN, "T0SECRET", "b7c1e9f2a4") if secret in stored()] == []


def test_endpoints_host_must_be_listed(operator, site, allow):
    allow()
    [finding] = operator.run(operator.submit(plan(post())))["findings"]
    assert (finding["field"], finding["code"], SECRET_PATH in stored()) == ("args.endpoint", "host_denied", False)


def test_planner_is_told_an_endpoints_name_and_no_more(operator, site, claude):
    claude.will(plan(step(1, "http_get", url="https://unlisted.example")))
    assert codes(operator.run(operator.submit())) == ["host_denied"]
    [asked] = map(json.dumps, claude.requests)
    assert ("team" in asked, TOKEN in asked, "T0SECRET" in asked, "TEAM_HOOK" in asked) == (True, False, False, False)


@pytest.mark.parametrize("fault", ["unset", "closed"])
def test_preflight_pauses_before_the_first_step(operator, site, other, allow, monkeypatch, fault):
    allow(site.host, other.host)
    other.close()
    site.pages[SECRET_PATH] = Page("ok")
    monkeypatch.setenv("TEAM_HOOK", {"unset": "", "closed": other.url}[fault])
    run = operator.execute(plan(step(1, "write_file", path="reports/a", content=""), post(2) | {"depends_on": [1]}))
    assert (statuses(run), run["paused"]) == (["waiting", "pending", "pending"], True)
    said = operator.events(run["id"], "run.paused")[0]["data"]["error"]
    assert {"unset": "TEAM_HOOK, which is not set", "closed": "does not take connections"}[fault] in said
    monkeypatch.setenv("TEAM_HOOK", site.url + SECRET_PATH)
    assert operator.act(run["id"], "resume")["status"] == "succeeded"


def test_replan_that_uses_the_network_is_never_approved_by_the_policy(operator, site, allow, claude):
    allow(site.host, top='replans = "auto_if_read_only"')
    claude.will(get(site, "/other"))
    assert operator.execute(get(site, "/missing"))["status"] == "review"
    assert [request.path for request in site.requests] == ["/missing"]


def test_host_that_leaves_the_policy_sends_the_run_back_to_review(operator, site, allow):
    run = operator.start(get(site))
    allow()
    assert operator.act(run, "pause")["paused"]
    assert codes(operator.act(run, "resume")) == ["host_denied"]


def test_certificate_is_checked_against_the_name_not_the_address(operator, allow, tmp_path, monkeypatch):
    tls, pem = tls_for_localhost(tmp_path)
    monkeypatch.setattr(http, "_trust", lambda: ssl.create_default_context(cadata=pem.decode()))
    site = Site(tls)
    try:
        site.pages = {"/": Page("secure"), "/down": moved(site.url)}
        allow(site.host, f"localhost:{site.port}")
        named, bare, down = (
            operator.execute(plan(step(1, "http_get", url=f"https://{place}")))
            for place in (f"localhost:{site.port}", site.host, f"localhost:{site.port}/down")
        )
    finally:
        site.close()
    assert named["result"]["body"] == "secure"
    assert "CERTIFICATE_VERIFY_FAILED" in bare["error"]
    assert "without encryption" in down["error"]
