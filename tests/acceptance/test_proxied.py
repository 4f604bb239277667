"""Requests as a TLS proxy on loopback would pass them on."""

import json
import re

import httpx2
import pytest

from tests.support.server import Server
from tests.support.sockets import watch

URL = "https://agentui.example.com"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    server = Server(
        tmp_path_factory.mktemp("site"), AGENTUI_URL=URL, AGENTUI_PROXIES="127.0.0.1", AGENTUI_LOG_FORMAT="json"
    )
    try:
        yield server.start("--only", "web")
    finally:
        server.stop()


def wrong_password(site, name, client, origin=URL):
    token = "a" * 32
    headers = {"Cookie": f"agentui_csrf={token}", "Origin": origin, "X-Forwarded-For": client}
    form = {"username": name, "password": "wrong", "csrfmiddlewaretoken": token}
    return httpx2.post(f"{site.url}/sign-in", data=form, headers=headers, trust_env=False).status_code


def test_the_link_has_the_public_address_and_gives_secure_cookies_that_open_a_socket(site):
    path = re.search(rf'{URL}(/sign-in/link[^"]+)', site.log)[1]
    token = "a" * 32
    headers = {"Host": "agentui.example.com", "Cookie": f"agentui_csrf={token}", "Origin": URL}
    response = httpx2.post(site.url + path, data={"csrfmiddlewaretoken": token}, headers=headers, trust_env=False)
    cookies = response.headers.get_list("set-cookie")
    assert ["Secure" in cookie for cookie in cookies] == [True, True]
    with watch(site, {"Cookie": "; ".join(each.split(";")[0] for each in cookies)}, "/live/runs/0", URL) as socket:
        assert "hx-partial" in socket.recv(60)


def test_a_form_is_taken_from_the_public_address_alone(site):
    origins = (URL, "https://other.example.com")
    assert [wrong_password(site, "rene", "192.0.2.1", origin) for origin in origins] == [200, 403]


def test_the_sign_in_limit_binds_the_client_that_the_proxy_names(site):
    assert [wrong_password(site, "olive", "192.0.2.1") for _ in range(5)][-1] == 429
    assert wrong_password(site, "olive", "192.0.2.2") == 200


def test_with_no_proxy_set_a_forwarded_address_counts_for_nothing(new_server):
    site = new_server().start("--only", "web")
    assert [wrong_password(site, "olive", f"192.0.2.{n}", site.url) for n in range(5)][-1] == 429


def test_every_line_of_the_log_is_json(site):
    httpx2.get(site.url, headers={"Host": "other.example.com"}, trust_env=False)
    entries = [json.loads(line) for line in site.log.splitlines()]
    assert "is running at" in " ".join(entry["message"] for entry in entries if entry["level"] == "INFO")
    assert "DisallowedHost" in entries[-1]["exception"]
