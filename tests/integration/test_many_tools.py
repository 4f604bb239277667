"""With over a hundred MCP tools, the planner is given their names, and loads the schemas that it wants."""

import json

import pytest

from runs import installation
from runs.engine.mcp.server_tools import Listing
from tests.engine.helpers import data_set
from tests.support.helpers import plan, step
from tests.support.messages import use
from tests.support.previews import previewed
from tests.support.projects import default_servers
from tests.support.servers import configure

pytestmark = pytest.mark.usefixtures("sound_record")
CALL = plan(step(1, "shop.tool_7", order_7="a"))
LOAD = ("load_tools", {"names": ["shop.tool_7"]})
READ = ("read_file", {"path": "src/config.py"})


def numbered(count):
    def schema(name):
        return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}

    return [
        {"name": f"tool_{n}", "description": f"Does {n}.", "inputSchema": schema(f"order_{n}")} for n in range(count)
    ]


@pytest.fixture
def listed(policy):
    """Stores a server's list of tools, as a worker does. The server itself is never started."""

    def store(tools):
        configure(shop={"command": "never-started"})
        installation.listings().write(default_servers()[0], Listing(tools=tools))

    policy()
    return store


def system(request):
    return request["system"][0]["text"]


def results(request):
    return [block for block in request["messages"][-1]["content"] if block["type"] == "tool_result"]


def callable_now(request):
    return [tool["name"] for tool in request.get("tools", ())]


def test_a_hundred_tools_are_described_in_full(operator, claude, listed):
    listed(numbered(100))
    claude.will(CALL)
    operator.submit()
    assert ("order_99" in system(claude.requests[0]), callable_now(claude.requests[0])) == (True, [])


def test_more_are_named_and_loaded_even_by_a_planner_that_may_read_no_file(operator, claude, listed):
    listed(numbered(101))
    claude.will(use(LOAD, READ), CALL)
    run = operator.run(operator.submit())
    first, second = claude.requests
    assert (run["plan"], callable_now(first)) == (CALL, ["load_tools"])
    assert [each in system(first) for each in ("shop.tool_100", '"read_file"', "order_")] == [True, True, False]
    loaded, refused = results(second)
    assert json.loads(loaded["content"])["input_schema"]["required"] == ["order_7"]
    assert (refused["is_error"], operator.kinds(run["id"], "tool.")) == (True, [])


def test_loading_uses_up_no_read_and_goes_on_after_the_last(operator, claude, listed, policy):
    listed(numbered(101))
    policy("max_look_calls = 1")
    claude.will(use(LOAD), use(READ), use(("load_tools", {"names": ["shop.tool_8"]})), CALL)
    previewed(operator)
    loaded, read, loaded_later = (results(request)[0]["content"] for request in claude.requests[1:])
    assert ("order_7" in loaded, "MAX_RETRIES" in read, "order_8" in loaded_later) == (True, True, True)
    assert "No more tool calls" not in str(claude.requests)


def test_a_denied_or_misspelt_tool_is_not_loaded(operator, claude, listed, policy):
    listed(numbered(102))
    policy(tools='deny = ["shop.tool_9"]')
    asked = [["shop.tool_9", "tool_77"], "shop.tool_7", [f"shop.tool_{n}" for n in range(21)]]
    claude.will(use(*(("load_tools", {"names": names}) for names in asked)), CALL)
    operator.submit()
    unknown, not_a_list, too_many = results(claude.requests[1])
    denied, misspelt = map(json.loads, unknown["content"].splitlines())
    assert ("error" in denied, misspelt["similar"][0]) == (True, "shop.tool_77")
    assert (not_a_list["is_error"], too_many["is_error"], "order_" in str(claude.requests)) == (True, True, False)


def test_the_few_allowed_tools_among_many_are_described(operator, claude, listed, home):
    listed(numbered(101))
    home.policy.write_text('[tools]\nallow = ["shop.tool_7"]\n')
    claude.will(CALL)
    previewed(operator)
    told = system(claude.requests[0])
    (unlisted,) = [json.loads(line) for line in told.splitlines() if line.startswith('{"names"')]
    assert ("order_7" in told, "order_8" in told) == (True, False)
    assert (len(unlisted["names"]), unlisted["listed"]) == (100, False)


def test_a_repair_brings_the_schema_of_a_tool_whose_arguments_were_guessed(operator, claude, listed):
    listed(numbered(101))
    claude.will(plan(step(1, "shop.tool_7", guess="a")), use(("load_tools", {"names": ["shop.tool_8"]})), CALL)
    assert operator.run(operator.submit())["plan"] == CALL
    assert "Does 7." in claude.requests[1]["messages"][-1]["content"]
    assert "Does 8." in results(claude.requests[2])[0]["content"]


def test_a_replan_is_given_the_schemas_that_the_plan_uses_and_can_load_more(operator, claude, listed, monkeypatch):
    async def reachable(*args):
        pass

    monkeypatch.setattr("runs.worker.preflight.connect", reachable)
    listed(numbered(101))
    fails = step(1, "read_file", path="README.md") | {"expect": {"contains": "never"}}
    claude.will(use(("load_tools", {"names": ["shop.tool_8"]})), plan(step(3, "shop.tool_8", order_8="a")))
    run = operator.execute(plan(fails, step(2, "shop.tool_7", 1, order_7="a")))
    assert (run["status"], run["plan"]["steps"][-1]["tool"]) == ("review", "shop.tool_8")
    assert "Does 7." in claude.requests[0]["messages"][0]["content"]
    assert "Does" not in system(claude.requests[0]).split("load_tools")[1]


def test_a_model_that_only_loads_is_stopped(operator, claude, listed):
    listed(numbered(101))
    claude.otherwise = lambda request: use(LOAD)
    assert "went on asking for tools' schemas" in operator.run(operator.submit())["error"]
    assert len(claude.requests) == 6


@pytest.mark.slow
def test_the_names_of_real_tools_take_a_small_part_of_their_schemas_room(operator, claude, listed):
    tools = json.loads(data_set("github-mcp-tools/tools.json").read_bytes())["tools"]
    sizes = []
    for some in ([], tools[:100], tools):
        listed(some)
        claude.will(plan(step(1, "read_file", path="README.md")))
        operator.submit()
        sizes.append(len(system(claude.requests[-1])))
    none, described, named = sizes
    assert named - none < (described - none) / 10
