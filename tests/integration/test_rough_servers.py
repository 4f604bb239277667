import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from django.db import connections

from agentui.cli import doctor
from runs import installation
from runs.engine.mcp.servers import Server
from runs.engine.toolkit.errors import ToolError
from runs.projects import default_project
from runs.worker import mcp_servers
from runs.worker.loop import Work
from tests.support import rough_server
from tests.support.helpers import plan, step, wait_for
from tests.support.inline import codes
from tests.support.messages import use
from tests.support.projects import default_scope, default_servers
from tests.support.servers import ROUGH_PROGRAM, configure, connect, disconnect, on_loop
from tests.support.site import Page, Site

pytestmark = pytest.mark.slow
KEY = "rough-key-0123456789"
ROUGH = ROUGH_PROGRAM | {"env": {"ROUGH_KEY": KEY}}


@pytest.fixture(autouse=True)
def _allowed(policy):
    policy("max_replans = 0", 'read_only = ["*.fail"]\npath_args = { "*" = [] }')
    yield
    disconnect()


@pytest.fixture
def remote():
    site = Site()
    configure(remote={"url": f"{site.url}/mcp"})
    yield site
    disconnect()
    site.close()


def test_chatter_on_standard_output_does_no_harm_and_stays_out_of_the_log(operator, caplog):
    connect(rough=ROUGH)
    assert operator.execute(plan(step(1, "rough.say it.v2")))["result"] == "[secret]"
    assert caplog.text == ""


def test_secret_in_an_error_is_masked_before_the_cut_and_before_a_model_reads_it(operator, claude):
    connect(rough=ROUGH)
    claude.will(use(("rough_fail", {}), ("rough_fail", {"padding": 985})), "Done")
    operator.execute(plan(step(1, "agent", goal="Try", tools=["rough.fail"])))
    told = [result["content"] for result in claude.requests[1]["messages"][-1]["content"]]
    assert [each.endswith("[secret]") for each in told] == [True, True]


def test_promise_4_a_failed_listing_does_not_break_off_another_steps_call(home):
    connect(rough=ROUGH)
    connection, _ = on_loop(mcp_servers.connect(default_servers()[0]))
    call = Work(connection.call("slow", {}), lambda: None)
    wait_for((home.workspace / "begun").exists)
    (home.workspace / "unwell").touch()
    with pytest.raises(ToolError, match="Not now"):
        on_loop(connection.tools())
    (home.workspace / "gate").touch()
    assert (call.result(), connection.is_open) == (KEY, False)


def test_server_that_hangs_at_start_does_not_hold_up_planning_and_is_ended(operator, monkeypatch):
    monkeypatch.setattr(mcp_servers, "_PLANNER_WAIT_SECONDS", 0.2)
    configure(mute={"command": "sh", "args": ["-c", "cat >/dev/null"]})
    before = set(psutil.Process().children())
    assert operator.run(operator.submit(task="Read README.md"))["status"] == "review"
    assert set(psutil.Process().children()) <= before
    assert "has not listed" in default_scope().outages["mute"]


@pytest.mark.django_db(transaction=True)
def test_server_that_hangs_does_not_keep_others_from_being_asked(home, monkeypatch):
    monkeypatch.setattr(mcp_servers, "_LOOK_SECONDS", 0.02)
    configure(mute={"command": "sh", "args": ["-c", "until [ -e gate ]; do sleep 0.02; done"]}, rough=ROUGH)
    listings, rough = installation.listings(), default_servers()[1]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(mcp_servers.list_servers)
        pool.submit(connections.close_all)
        try:
            wait_for(lambda: listings.checked_at(rough))
            listings.expire(rough)
            wait_for(lambda: listings.checked_at(rough))
            assert "has not listed" in default_scope().outages["mute"]
        finally:
            (home.workspace / "gate").touch()


def test_server_that_is_down_does_not_block_one_whose_name_begins_with_its_own(operator):
    configure(**{"git": {}, "git.work": ROUGH})
    mcp_servers.list_servers()
    assert codes(operator.run(operator.submit(plan(step(1, "git.work.slow"))))) == []


def test_remote_answer_over_the_limit_is_cut_not_lost(operator, remote):
    def stream(seen):
        reply = rough_server.answer(json.loads(seen.body))
        events = {"Content-Type": "text/event-stream"}
        return Page(f"event: message\ndata: {json.dumps(reply)}\n\n", headers=events) if reply else Page(status=202)

    remote.pages["/mcp"] = stream
    mcp_servers.list_servers()
    assert operator.execute(plan(step(1, "remote.say it.v2", padding=1_100_000)))["result"].endswith("1 MB]")


@pytest.mark.parametrize(("status", "said"), [(401, "401 Unauthorized. Check its `headers`"), (404, "Check its `url`")])
def test_remote_refusal_says_what_to_check(remote, status, said):
    remote.pages["/mcp"] = Page("No", status)
    mcp_servers.list_servers()
    assert said in default_scope().outages["remote"]


def test_doctor_in_a_shell_without_the_variables_leaves_the_servers_listing_alone(home, monkeypatch):
    monkeypatch.setenv("ONLY_FOR_SERVE", KEY)
    connect(rough=ROUGH | {"env": {"ROUGH_KEY": "${ONLY_FOR_SERVE}"}})
    monkeypatch.delenv("ONLY_FOR_SERVE")
    _file, check = doctor._servers(default_project(), default_scope())
    assert ("ONLY_FOR_SERVE" in check.fault, default_scope().outages) == (True, {})


@pytest.mark.parametrize(
    ("more", "place"), [({"timeoutSeconds": "${SECONDS:-5}"}, "timeoutSeconds"), ({"headers": {"A": "a\xa0b"}}, "`A`")]
)
def test_entry_that_would_be_misread_is_refused_with_its_place(more, place):
    with pytest.raises(ToolError, match=place):
        Server("remote", {"url": "https://a.example"} | more).launch()


@pytest.mark.parametrize(
    ("entry", "is_secret"),
    [
        ({"args": ["--api-key", KEY]}, True),
        ({"args": [f"--access-token={KEY}"]}, True),
        ({"args": ["--header", f"Authorization: Bearer {KEY}"]}, True),
        ({"env": {"DATABASE_URL": f"postgresql://app:{KEY}@db/app"}}, True),
        ({"url": f"https://a.example/mcp?apiKey={KEY}&team=1"}, True),
        ({"env": {"GIT_AUTHOR_EMAIL": KEY}}, False),
        ({"args": ["--no-auth", KEY]}, False),
    ],
)
def test_secrets_are_known_wherever_an_entry_usually_has_them(entry, is_secret):
    assert (KEY in Server("any", entry).secrets) == is_secret
