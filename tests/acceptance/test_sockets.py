import re

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.support.helpers import plan, step
from tests.support.server import Server
from tests.support.sockets import sign_in, until_shown, watch


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("site")).start("--only", "web")
    try:
        server.run = server.api().submit(plan(step(1, "read_file", path="README.md")))
        yield server
    finally:
        server.stop()


def is_refused(site, *arguments, **options):
    with pytest.raises(InvalidStatus) as refusal, watch(site, *arguments, **options):
        pass
    return refusal.value.response.status_code == 403


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        all(iter(lambda: socket.recv(60), None))
    return closed.value.rcvd.code


def test_a_requesters_socket_carries_a_previews_output_only_once_it_is_approved(new_server):
    server = new_server().start(workers=1)
    (server.workspace / "notes.md").write_text("a marker")
    cookies, admin = sign_in(server, "rita", "requester"), server.api()
    run = server.api("rita").submit(plan(step(1, "read_file", path="notes.md")))
    with watch(server, cookies, f"/live/plan/{run}") as socket:
        sent = socket.recv(60)
        admin.call("POST", f"/runs/{run}/preview", {})
        while 'data-state="ready"' not in sent:
            sent += socket.recv(60)
        assert ("a marker" in sent, "outputs, errors and changes are hidden" in sent) == (False, True)
        admin.call("POST", f"/runs/{run}/approve", {"version": 1, "preview": admin.run(run)["preview"]["hash"]})
        until_shown(socket, "a marker")


def test_a_socket_is_refused_when_signed_out(site):
    assert is_refused(site, {})


def test_a_socket_is_refused_from_another_origin_or_none(site):
    cookies = sign_in(site, "olive", "operator")
    for origin in ("https://example.com", f"http://127.0.0.1:{site.port + 1}", "null", ""):
        assert is_refused(site, cookies, origin=origin)
    assert is_refused(site, cookies, "/elsewhere")


def test_a_socket_is_refused_for_a_run_that_one_may_not_see(site):
    cookies = sign_in(site, "rene", "requester")
    assert is_refused(site, cookies)
    with watch(site, cookies, "/live/runs/0") as socket:
        assert "There are no runs yet" in socket.recv(60)


def test_a_socket_closes_when_the_role_is_lost(site):
    with watch(site, sign_in(site, "otto", "operator")) as socket:
        assert "Approve version 1" in socket.recv(60)
        site.command("user", "otto", "--role", "requester")
        assert close_code(socket) == 4403


def test_a_socket_closes_on_signing_out(site):
    cookies = sign_in(site, "oscar", "operator")
    with watch(site, cookies) as socket:
        socket.recv(60)
        token = re.search(r"agentui_csrf=(\w+)", cookies["Cookie"])[1]
        httpx2.post(f"{site.url}/sign-out", headers=cookies | {"X-CSRFToken": token}, trust_env=False)
        assert close_code(socket) == 4403


def test_each_viewer_gets_the_parts_for_their_own_rights(site):
    with (
        watch(site, sign_in(site, "opal", "operator")) as operator,
        watch(site, sign_in(site, "ada", "auditor")) as auditor,
    ):
        assert ["Remove step" in socket.recv(60) for socket in (operator, auditor)] == [True, False]
