import pytest

from tests.support.helpers import plan, step
from tests.support.inline import codes, statuses, work
from tests.support.messages import use

pytestmark = pytest.mark.usefixtures("sound_record")
READ = ("read_file", {"path": "src/config.py"})


def results(request):
    return [block for block in request["messages"][-1]["content"] if block["type"] == "tool_result"]


def test_an_agent_reads_and_answers(operator, claude):
    claude.will(use(READ, ("search", {"query": "TODO"}), thinking="Where?"), "In config.py.")
    run = operator.execute(plan(step(1, "agent", goal="Where is the endpoint?")))
    assert (run["result"], run["usage"]["calls"]) == ("In config.py.", 2)
    first, second = claude.requests
    assert [tool["name"] for tool in first["tools"]] == ["list_files", "read_file", "search"]
    assert [block["type"] for block in second["messages"][1]["content"]] == ["thinking", "tool_use", "tool_use"]
    assert ["ENDPOINT" in results(second)[0]["content"], "TODO" in results(second)[1]["content"]] == [True, True]
    assert sorted(operator.kinds(run["id"], "tool.")) == ["tool.started"] * 2 + ["tool.succeeded"] * 2
    assert "src/config.py" in operator.pages.get(f"/runs/{run['id']}").text
    assert "Step 1 called <code>read_file" in operator.pages.get(f"/runs/{run['id']}/record").text


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (("read_file", {"path": ".env.local"}), "The policy denies"),
        (("read_file", {"path": "../keys/secret"}), "outside the workspace"),
        (("read_file", {"file": "README.md"}), "required"),
        (("write_file", {"path": "reports/a.md", "content": "x"}), "may not use"),
        (("search", {"query": "a"}), "may not use"),
        (("read_file", {"path": "README.md", "end_line": 99}), "Ask first"),
    ],
)
def test_promise_3_each_nested_call_is_checked(call, cause, operator, claude, policy, home):
    rule = 'name = "r"\nrequire = {properties = {end_line = {maximum = 5}}}\neffect = "confirm"\nmessage = "Ask first"'
    policy(tools=f"[[rules]]\n{rule}")
    claude.will(use(call), "I was refused.")
    run = operator.execute(plan(step(1, "agent", goal="Look", tools=["read_file"])))
    [result] = results(claude.requests[1])
    assert (result["is_error"], cause in result["content"]) == (True, True)
    assert operator.kinds(run["id"], "tool.") == ["tool.refused"]
    assert not (home.workspace / "reports").exists()


def test_promise_9_what_the_model_writes_is_no_reference(operator, claude):
    claude.will(use(("read_file", {"path": "${steps.1}"})), "Nothing.")
    operator.execute(plan(step(1, "read_file", path="README.md"), step(2, "agent", 1, goal="Look")))
    assert "There is no file `${steps.1}`" in results(claude.requests[1])[0]["content"]
    assert "Ticket sorter" in claude.requests[0]["messages"][0]["content"]


def test_promise_8_an_agent_stops_at_max_turns(operator, claude, policy):
    policy("max_replans = 0")
    claude.will(use(READ), use(READ))
    run = operator.execute(plan(step(1, "agent", goal="Look", max_turns=2)))
    assert (statuses(run), "no answer after 2 turns" in run["error"]) == (["failed", "failed"], True)
    assert "No more tool calls" in claude.requests[1]["messages"][-1]["content"][-1]["text"]
    assert operator.kinds(run["id"], "tool.started") == ["tool.started"]


@pytest.mark.parametrize(
    ("tools", "code"), [(["write_file"], "invalid_argument"), (["agent"], "invalid_argument"), (["ls"], "unknown_tool")]
)
def test_only_read_only_tools_can_be_listed(tools, code, operator, claude):
    run = operator.run(operator.submit(plan(step(1, "agent", goal="Look", tools=tools))))
    assert [(each["field"], each["code"]) for each in run["findings"]] == [("args.tools", code)]


def test_an_agent_needs_a_model(operator):
    assert codes(operator.run(operator.submit(["Look around"]))) == ["needs_model"]


def test_explore_is_one_agent_step_with_no_planning_call(operator, claude):
    run = operator.call("POST", "/runs", {"task": "Why ${steps.1}?", "mode": "explore"})
    assert (run["status"], run["findings"], claude.requests) == ("review", [], [])
    assert "in step 1, any file that the policy allows" in operator.pages.get(f"/runs/{run['id']}").text
    claude.will("Because.")
    operator.call("POST", f"/runs/{run['id']}/approve", {"version": 1})
    work()
    assert claude.requests[0]["messages"][0]["content"] == "Goal:\nWhy ${steps.1}?"


def test_a_file_that_an_agent_read_is_watched_for_drift(operator, claude, home):
    claude.will(use(READ), "A summary.")
    run = operator.execute(
        plan(step(1, "agent", goal="Look"), step(2, "write_file", path="reports/a", content="${steps.1}"))
    )
    (home.workspace / "src/config.py").write_text("changed")
    run = operator.decide(run["id"], 2, "confirm")
    assert (run["status"], "drift" in codes(run)) == ("review", True)


def test_the_model_and_the_page_are_told_that_an_encoding_was_guessed(operator, claude, home):
    (home.workspace / "menu.txt").write_bytes("Le café est très bon.\n".encode("cp1252"))
    claude.will(use(("read_file", {"path": "menu.txt"}), READ), "Coffee.")
    run = operator.execute(plan(step(1, "agent", goal="Look")))
    assert ["which is a guess" in result["content"] for result in results(claude.requests[1])] == [True, False]
    assert "which is a guess" in operator.pages.get(f"/runs/{run['id']}").text


def test_the_same_call_again_gives_the_next_part_of_a_long_result(operator, claude, home):
    text = "".join(f"line {number}\n" for number in range(5_000))
    (home.workspace / "long.txt").write_text(text)
    claude.will(*[use(("read_file", {"path": "long.txt"}))] * 3, "Read.")
    run = operator.execute(plan(step(1, "agent", goal="Look")))
    parts = [results(request)[0]["content"].partition("\n[cut: ")[0] for request in claude.requests[1:]]
    assert ("".join(parts), operator.kinds(run["id"], "tool.started")) == (text, ["tool.started"])


@pytest.mark.parametrize(("reads", "status"), [(1, "failed"), (2, "succeeded")])
def test_a_file_is_not_rewritten_from_its_beginning_alone(operator, claude, home, policy, reads, status):
    policy("max_replans = 0")
    (home.workspace / "reports").mkdir()
    (home.workspace / "reports/a.txt").write_text("line\n" * 5_000)
    claude.will(*[use(("read_file", {"path": "./reports/a.txt"}))] * reads, "LINE\n" * 4_000)
    write = step(2, "write_file", 1, path="reports/a.txt", content="${steps.1}")
    rewriting = operator.execute(plan(step(1, "agent", goal="Use capitals"), write))["steps"][0]
    assert (rewriting["status"], "read only a part" in (rewriting["error"] or "")) == (status, status == "failed")
