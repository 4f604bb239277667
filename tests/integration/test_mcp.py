import json
import shutil
import socket
import subprocess
from contextlib import suppress

import pytest

from runs.models import Content
from runs.worker import attempt, mcp_servers
from tests.support.helpers import from_npm, missing, plan, step, wait_for
from tests.support.inline import codes, statuses, work
from tests.support.messages import use
from tests.support.projects import default_servers
from tests.support.servers import PROBE, configure, connect, disconnect

KEY = "probe-key-0123456789"
READS = 'read_only = ["*.look", "*.echo"]\npath_args = { "*.echo" = ["path"], "*" = [] }'

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("sound_record")]


@pytest.fixture(scope="module", autouse=True)
def _no_server_stays():
    yield
    disconnect()


@pytest.fixture
def served(probe, policy, monkeypatch):
    monkeypatch.setattr(attempt, "_FIRST_PAUSE", 0)
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setenv("OTHER", "not for servers")
    policy("max_replans = 0", READS)
    connect(probe=PROBE | {"env": {"PROBE_KEY": "${MY_KEY}"}, "autoApprove": []})
    return probe


def test_tool_obeys_the_policy_and_its_own_hint_is_not_trusted(operator, served, policy):
    steps = step(1, "probe.echo", text="hi"), served.step(2, "probe.act", note="${steps.1.text}")
    run = operator.execute(plan(*steps))
    assert (statuses(run), served.calls) == (["waiting", "succeeded", "waiting"], [])
    assert operator.decide(run["id"], 2, "confirm")["steps"][1]["output"] == "hi"
    policy(tools='deny = ["probe.*"]')
    assert set(codes(operator.run(operator.submit(plan(*steps))))) >= {"tool_not_allowed"}


def test_arguments_are_checked_and_get_a_form(operator, served):
    run = operator.submit(plan(step(1, "probe.act", note=3)))
    assert {each["field"] for each in operator.run(run)["findings"]} == {"args.tally", "args.note"}
    form = operator.pages.get(f"/runs/{run}/steps/1").text
    assert all(f'name="arg.{name}"' in form for name in ("tally", "note", "dies"))


def test_server_gets_the_judged_path_and_only_its_own_variables_and_its_key_is_masked(operator, served, home):
    result = operator.execute(plan(step(1, "probe.echo", path="~/../src/llm.py")))["result"]
    assert result == {"text": "", "path": str(home.workspace / "src/llm.py"), "key": "[secret]", "other": ""}
    assert not Content.objects.filter(body__contains=KEY).exists()


def test_servers_error_fails_the_step(operator, served):
    assert (
        "The server answered with an error" in operator.execute(plan(step(1, "probe.upgrade", argument="?")))["error"]
    )


def test_promise_4_a_server_killed_in_mid_call_leaves_a_side_effect_unknown_and_a_read_is_retried(operator, served):
    run = operator.execute(plan(served.step(1, "probe.look", dies=True), served.step(2, "probe.act", 1, dies=True)))
    assert (statuses(run), served.calls) == (["waiting", "succeeded", "unknown"], ["1", "1", "2"])
    assert operator.decide(run["id"], 2, "retry")["status"] == "succeeded"
    assert served.calls == ["1", "1", "2", "2"]


def test_tool_whose_schema_changed_since_approval_goes_back_to_review(operator, served):
    run = operator.execute(plan(step(1, "probe.upgrade", argument="second"), step(2, "probe.later", 1)))
    assert (statuses(run), run["version"], run["replans"]) == (["review", "succeeded", "pending"], 2, 0)
    assert (
        "`probe.later` takes other arguments"
        in operator.events(run["id"], "plan.drifted")[0]["data"]["cause"]["detail"]
    )
    assert operator.approve(run["id"])["steps"][1]["output"] == {"result": "second"}


def test_server_that_leaves_the_file_sends_the_run_back_to_review(operator, served):
    run = operator.start(plan(served.step(1, "probe.act")))
    configure()
    work()
    assert (codes(operator.run(run)), served.calls) == (["unknown_tool"], [])


def test_agent_can_use_a_servers_reads(operator, claude, served):
    claude.will(use(("probe_echo", {"text": "found"})), "Done")
    assert operator.execute(plan(step(1, "agent", goal="Look", tools=["probe.echo"])))["result"] == "Done"
    assert [tool["name"] for tool in claude.requests[0]["tools"]] == ["probe_echo"]
    assert "found" in claude.requests[1]["messages"][-1]["content"][0]["content"]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "no-such-program"}, "cannot be started: No such file or directory: `no-such-program`"),
        ({"command": "sh", "args": ["-c", "echo no licence >&2"]}, "Its last words: no licence"),
        ({"command": "sh", "env": {"A": "${NOT_SET_HERE}"}}, "needs the variable NOT_SET_HERE"),
        ({"command": "sh", "args": "-c"}, "wrong at `args`"),
        ({"type": "sse", "url": "https://a.example"}, "SSE"),
        ({}, "needs either `command` or `url`"),
    ],
)
def test_server_that_is_down_says_why_and_blocks_only_its_own_tools(operator, served, entry, cause):
    configure(probe=default_servers()[0].entry, broken=entry)
    mcp_servers.list_servers()
    [finding] = operator.run(operator.submit(plan(step(1, "broken.tool"), step(2, "probe.echo"))))["findings"]
    assert (finding["step"], finding["code"]) == (1, "unknown_tool")
    assert cause in finding["message"]
    assert cause.replace("`", "") in operator.pages.get("/tools").text.replace("<code>", "").replace("</code>", "")


def test_streamable_http_server_and_preflight(operator, probe, policy):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    policy(tools=READS)
    remote = subprocess.Popen([PROBE["command"], *PROBE["args"], str(port)], stderr=subprocess.DEVNULL)
    try:
        wait_for(is_up, "the MCP server")
        configure(remote={"type": "http", "url": f"http://127.0.0.1:{port}/mcp"})
        mcp_servers.list_servers()
        run = operator.execute(plan(step(1, "remote.echo", text="hi"), step(2, "remote.echo", text="${steps.1.text}")))
        assert (statuses(run), codes(run)) == (["waiting", "succeeded", "waiting"], ["late_arguments"])
        later = operator.start(plan(probe.step(1, "count"), step(2, "remote.echo", 1)))
    finally:
        remote.kill()
        remote.wait()
    work()
    assert (operator.run(later)["paused"], probe.calls) == (True, [])
    assert "`remote` is down" in operator.events(later, "run.paused")[0]["data"]["error"]
    assert codes(operator.run(operator.submit(plan(step(1, "remote.echo"))))) == ["unknown_tool"]


def test_real_filesystem_server_cannot_read_env(admin, policy, home):
    node = shutil.which("node") or missing("Node.js", "Install it with your package manager.")
    program = from_npm("@modelcontextprotocol/server-filesystem/dist/index.js")
    (home.workspace / ".env").write_text("PASSWORD=hunter2")
    (home.workspace / "link").symlink_to(".env")
    connect(files={"command": node, "args": [str(program), "."]})

    def reading(path):
        return plan(step(1, "files.read_text_file", path=path))

    policy(tools='read_only = ["files.read_*"]')
    assert codes(admin.run(admin.submit(reading(".env")))) == ["path_denied", "paths_unchecked"]

    policy("max_replans = 0", 'read_only = ["files.read_*"]\npath_args = { "files.*" = ["path", "paths"] }')
    assert "ENDPOINT" in admin.execute(reading("src/config.py"))["result"]["content"]
    many = plan(step(1, "files.read_multiple_files", paths=["README.md", ".env"]))
    for each in (*map(reading, (".env", "src/../.env", "link", str(home.workspace / ".env"))), many):
        assert admin.post(admin.submit(each), "approve", version=1, override="Please").status_code == 422
    (home.workspace / "name").write_text(".env")
    late = admin.execute(plan(step(1, "read_file", path="name"), step(2, "files.read_text_file", path="${steps.1}")))
    assert "path_denied" in late["error"]
    assert codes(admin.run(admin.submit(plan(step(1, "files.move_file", source="a", destination="b"))))) == [
        "paths_unchecked"
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_file_is_read_as_people_save_it_and_a_disabled_server_is_left_out(home, encoding):
    configure()
    entries = {"on": {"command": "a"}, "off": {"command": "b", "disabled": True}}
    (home.data / "mcp.json").write_text(json.dumps({"mcpServers": entries}, indent=2), encoding, newline="\r\n")
    assert [server.name for server in default_servers()] == ["on"]


@pytest.mark.parametrize(("text", "cause"), [('{\n"mcpServers": {,}}', "line 2"), ("{}", "must have the form")])
def test_unreadable_file_says_why_and_blocks_no_other_tool(operator, home, text, cause):
    configure()
    (home.data / "mcp.json").write_text(text)
    assert cause in operator.pages.get("/tools").text
    assert operator.execute(plan(step(1, "list_files")))["status"] == "succeeded"
