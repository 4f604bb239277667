"""What servers list and answer, however odd or large, and many calls on one connection."""

import asyncio
import gzip
import json
import subprocess
import sys
import tracemalloc

import psutil
import pytest

from runs.engine.mcp.answers import AnswerTooLong
from runs.engine.toolkit.errors import ToolError, Unanswered
from runs.worker import mcp_servers
from runs.worker.loop import Work
from tests.support import rough_server
from tests.support.helpers import ROOT, plan, step, wait_for
from tests.support.inline import statuses
from tests.support.projects import default_scope, default_servers
from tests.support.servers import ROUGH_PROGRAM, configure, connect, disconnect, on_loop
from tests.support.site import HANG_UP, Page, Site

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _allowed(policy):
    policy("max_replans = 0", 'read_only = ["*.reply", "*.fail"]\nno_confirm = ["*"]\npath_args = { "*" = [] }')
    yield
    disconnect()


@pytest.fixture
def site():
    site = Site()
    configure(remote={"url": f"{site.url}/mcp"})
    yield site
    disconnect()
    site.close()


def connection():
    return on_loop(mcp_servers.connect(default_servers()[0]))[0]


def answer(*texts, **more):
    return {"content": [{"type": "text", "text": text} for text in texts]} | more


def listing_of(home, tools):
    (home.data / "tools.json").write_text(json.dumps({"tools": tools}))
    return ROUGH_PROGRAM | {"args": [*ROUGH_PROGRAM["args"], str(home.data / "tools.json")]}


def test_plain_words_under_a_name_that_ends_in_key_are_written_and_read(operator, home):
    connect(rough=ROUGH_PROGRAM | {"env": {"PROJECT_KEY": "billing-service"}})
    (home.workspace / "billing-service").mkdir()
    (home.workspace / "billing-service/state.txt").write_text("billing-service is up")
    read = step(1, "read_file", path="billing-service/state.txt")
    write = step(2, "write_file", path="reports/a.txt", content="billing-service is up")
    assert operator.execute(plan(read, write))["steps"][0]["output"] == "billing-service is up"
    assert (home.workspace / "reports/a.txt").read_text() == "billing-service is up"


def test_text_beside_structured_content_is_kept_and_references_give_what_they_gave(operator, home):
    connect(rough=listing_of(home, [{"name": "reply", "outputSchema": {"properties": {"id": {}}}}, {"name": "echo"}]))
    first = step(1, "rough.reply", result=answer("Only 1 of 3 was found.", structuredContent={"id": 7}))
    second = step(2, "rough.echo", 1, part="${steps.1.id}", whole="${steps.1}", text="${steps.1._mcp_text}")
    run = operator.execute(plan(first, second))
    assert run["steps"][0]["output"] == {"id": 7, "_mcp_text": "Only 1 of 3 was found."}
    assert statuses(run) == ["succeeded"] * 3, run
    [_, received] = json.loads(run["steps"][1]["output"])
    assert received == {"part": 7, "whole": {"id": 7}, "text": "Only 1 of 3 was found."}


def test_an_answer_loses_nothing_and_says_nothing_twice(home):
    connect(rough=ROUGH_PROGRAM)
    rough = connection()
    for texts, structured, output in [
        (["Created #4"], {}, "Created #4"),
        ([], {}, {}),
        (["{}"], {}, {}),
        (['{\n "a": 1, "b": 2}'], {"b": 2, "a": 1}, {"a": 1, "b": 2}),
        (["hi"], {"result": "hi"}, {"result": "hi"}),
        (["1", "2"], {"result": [1, 2]}, {"result": [1, 2]}),
        (['{"a": 1}', "More follow."], {"a": 1}, {"a": 1, "_mcp_text": '{"a": 1}\nMore follow.'}),
        (["b"], {"_mcp_text": "a"}, {"_mcp_value": {"_mcp_text": "a"}, "_mcp_text": "b"}),
    ]:
        assert on_loop(rough.call("reply", {"result": answer(*texts, structuredContent=structured)})) == output
    with pytest.raises(ToolError, match="quota"):
        on_loop(rough.call("reply", {"result": answer(isError=True, structuredContent={"reason": "quota"})}))
    with pytest.raises(Unanswered, match="not valid JSON-RPC"):
        on_loop(rough.call("reply", {"result": "no object"}))


def test_a_malformed_tool_costs_only_itself(operator, home):
    bounded = {"pattern": r"^(?<first>\p{L})", "minimum": 0, "exclusiveMinimum": True}
    tools = [
        {"name": "empty", "inputSchema": {}},
        {"name": "bare", "description": 3, "annotations": [], "outputSchema": "none"},
        {"name": "old", "inputSchema": {"properties": {"a": bounded}, "required": None}},
        {"name": "broken", "inputSchema": {"type": "object", "properties": {"a": "string"}}},
        {"name": "empty", "inputSchema": {"required": ["b"]}},
        {"inputSchema": {}},
        None,
    ]
    connect(odd=listing_of(home, tools))
    run = operator.execute(plan(step(1, "odd.empty"), step(2, "odd.bare"), step(3, "odd.old", a="é")))
    assert [json.loads(each["output"]) for each in run["steps"]] == [["empty", {}], ["bare", {}], ["old", {"a": "é"}]]
    page = operator.pages.get("/tools").text.replace("<code>", "").replace("</code>", "")
    for said in ("input schema of odd.broken is not a valid", "second tool named odd.empty", "Tool 6 of", "Tool 7 of"):
        assert said in page


def test_tools_that_the_entry_turns_off_are_not_offered_and_unused_keys_are_shown(operator):
    connect(rough=ROUGH_PROGRAM | {"includeTools": ["fail", "slow"], "disabledTools": ["slow"], "autoApprove": []})
    assert [name for name in default_scope().catalog if name.startswith("rough.")] == ["rough.fail"]
    assert "does not use these keys of its entry: <code>autoApprove</code>" in operator.pages.get("/tools").text


def peak_memory(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_flood_on_standard_error_fills_neither_the_disk_nor_the_memory(home):
    connect(rough=ROUGH_PROGRAM)
    rough = connection()
    assert peak_memory(lambda: on_loop(rough.call("flood", {"megabytes": 100}))) < 5_000_000
    [server] = [child for child in psutil.Process().children() if ROUGH_PROGRAM["args"][1] in child.cmdline()]
    assert [file.path for file in server.open_files() if file.fd == 2] == []


@pytest.mark.parametrize("id_last", [False, True])
def test_a_huge_answer_is_refused_unread_and_disturbs_no_other_call(home, id_last):
    connect(rough=ROUGH_PROGRAM)
    rough = connection()
    other = Work(rough.call("slow", {"padding": 2}), lambda: None)

    def ask():
        with pytest.raises(AnswerTooLong, match="longer than 16 MB"):
            on_loop(rough.call("say it.v2", {"padding": 50_000_000, "id_last": id_last}))

    assert peak_memory(ask) < 25_000_000
    (home.workspace / "gate").touch()
    assert other.result() == "xx"


def test_a_huge_answer_fails_a_read_at_once_and_leaves_a_side_effect_unknown(operator, home):
    connect(rough=ROUGH_PROGRAM | {"env": {"ROUGH_TALLY": "tally"}})
    read = operator.execute(plan(step(1, "rough.fail", padding=17_000_000)))
    assert (statuses(read), "longer than 16 MB" in read["error"]) == (["failed", "failed"], True)
    assert (home.workspace / "tally").read_text().count("tools/call") == 1
    assert statuses(operator.execute(plan(step(1, "rough.say it.v2", padding=17_000_000)))) == ["waiting", "unknown"]


@pytest.mark.parametrize("form", ["json", "gzip", "events"])
def test_a_huge_remote_answer_is_refused_in_any_form(site, form):
    def serve(seen):
        if not (reply := rough_server.answer(json.loads(seen.body))):
            return Page(status=202)
        if form == "events":
            return Page(f"id: 1\ndata: {json.dumps(reply)}\n\n", headers={"Content-Type": "text/event-stream"})
        zipped = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        return Page(gzip.compress(json.dumps(reply).encode(), 1), headers=zipped) if form == "gzip" else Page(reply)

    site.pages["/mcp"] = serve
    remote = connection()
    with pytest.raises(AnswerTooLong):
        on_loop(remote.call("say it.v2", {"padding": 17_000_000}))
    assert on_loop(remote.call("say it.v2", {"padding": 2})) == "xx"


def test_a_remote_call_that_is_cut_off_does_not_break_off_another(site, tmp_path, monkeypatch):
    def serve(seen):
        reply = rough_server.answer(json.loads(seen.body))
        return HANG_UP if b'"fail"' in seen.body else Page(reply) if reply else Page(status=202)

    monkeypatch.chdir(tmp_path)
    site.pages["/mcp"] = serve
    remote = connection()
    other = Work(remote.call("slow", {"padding": 2}), lambda: None)
    try:
        wait_for((tmp_path / "begun").exists)
        with pytest.raises(Unanswered, match=f"The connection to {site.host} failed"):
            on_loop(remote.call("fail", {}))
    finally:
        (tmp_path / "gate").touch()
    assert other.result() == "xx"


def test_many_calls_at_once_share_one_server_and_one_listing_and_get_their_own_answers(home):
    connect(rough=ROUGH_PROGRAM | {"env": {"ROUGH_TALLY": "tally"}})
    disconnect()
    (home.workspace / "tally").unlink()
    tool = default_scope().catalog["rough.say it.v2"]

    async def all_at_once():
        calls = [asyncio.create_task(mcp_servers.call_tool(tool, {"padding": n}, lambda: True)) for n in range(201)]
        await asyncio.sleep(0)
        calls.pop(0).cancel()  # the one that asked for the listing
        return await asyncio.gather(*calls)

    assert [len(each) for each in on_loop(all_at_once())] == list(range(1, 201))
    asked = (home.workspace / "tally").read_text().split()
    assert [asked.count(method) for method in ("initialize", "tools/list", "tools/call")] == [1, 1, 200]


HOLDER = """
import asyncio, os, pathlib, sys
from runs.engine.mcp.server_process import LastWords, lines_of, running

async def main():
    stubborn = ["sh", "-c", "trap '' TERM; sleep 100 & echo $$ $!; wait"]
    async with running(stubborn, os.environ, pathlib.Path(), LastWords()) as server:
        print((await anext(lines_of(server, 100))).decode(), flush=True)
        await asyncio.sleep(100)

asyncio.run(main())
"""


def test_a_server_that_ignores_its_closed_input_does_not_outlive_a_killed_worker():
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    with subprocess.Popen([sys.executable, "-c", HOLDER], cwd=ROOT, stdout=subprocess.PIPE) as worker:
        try:
            server = [psutil.Process(int(pid)) for pid in worker.stdout.readline().split()]
        finally:
            worker.kill()
    assert len(server) == 2
    wait_for(lambda: all(map(has_ended, server)), "the server and its child to end")
