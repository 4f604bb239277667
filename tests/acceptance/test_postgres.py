from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from agentui.server.bootstrap import PREPARING
from tests.support.helpers import plan, step, wait_for
from tests.support.messages import KEY


@pytest.fixture(scope="module")
def server(postgres, model, shared_server):
    return shared_server(workers=2, DATABASE_URL=postgres.url, ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=model.url)


@pytest.fixture(scope="module")
def api(server):
    return server.api()


def report(path):
    write = step(3, "write_file", path="reports/a.md", content="${steps.2}")
    return plan(step(1, "read_file", path=path), step(2, "synthesize", 1), write)


def test_a_run_is_planned_edited_approved_and_confirmed(server, api, model):
    model.will(report(".env.local"), "The answer.")
    run = api.submit()
    assert "path_denied" in [finding["code"] for finding in api.until(run, "review")["findings"]]
    api.call("PUT", f"/runs/{run}/plan", {"version": 1, "plan": report("src/config.py")})
    api.call("POST", f"/runs/{run}/approve", {"version": 2})
    api.until(run, "waiting")
    assert not (server.workspace / "reports/a.md").exists()
    api.decide(run, 3, "confirm")
    assert api.until(run, "succeeded")["usage"]["calls"] == 2
    assert (server.workspace / "reports/a.md").read_text() == "The answer."
    assert "Verified" in server.command("verify").stdout
    assert not (server.data / "agentui.sqlite3").exists()


def test_any_output_is_stored_and_the_chain_verifies(server, api, model):
    model.will(r'{"nul": "a\u0000b", "big": 9223372036854775809, "nan": NaN, "broken": "a\ud800b"}', "raw \0 text")
    run = api.start(plan(step(1, "synthesize", schema={"type": "object"}), step(2, "synthesize", 1)))
    first, second = (each["output"] for each in api.until(run, "succeeded")["steps"])
    assert first == {"nul": "a\0b", "big": 9223372036854775809, "nan": "NaN", "broken": "a\ufffdb"}
    assert second == "raw \0 text"
    assert "Verified" in server.command("verify").stdout


def test_nul_in_a_task_a_plan_and_comments_is_kept(server, api):
    run = api.submit(plan(step(1, "wait", seconds=0) | {"description": "a\0step"}), task="a\0task")
    api.call("POST", f"/runs/{run}/approve", {"version": 1, "comment": "a\0comment"})
    state = api.until(run, "succeeded")
    assert [state["task"], state["steps"][0]["description"]] == ["a\0task", "a\0step"]
    assert "a\0comment" in [event["data"].get("comment") for event in api.events(run)]
    assert "Verified" in server.command("verify").stdout


@pytest.mark.parametrize("query", ["requester=a%00b", "offset=99999999999999999999", "status=a%00b"])
def test_a_filter_that_the_database_cannot_take_is_no_server_error(api, query):
    assert api.request("GET", f"/runs?{query}").status_code in (200, 422)


@pytest.mark.parametrize("sql", ["UPDATE runs_event SET actor = 'x'", "DELETE FROM runs_event", "TRUNCATE runs_event"])
def test_the_database_refuses_to_change_events(server, postgres, sql):
    with postgres.connect() as database, pytest.raises(psycopg.Error, match="events cannot be changed"):
        database.execute(sql)


def test_a_side_effect_keeps_its_outcome_across_a_restart_of_the_database(server, api, postgres, gate):
    run = api.start(plan(gate.step(1, "count")))
    gate.until_called(1)
    postgres.stop()
    gate.open()
    wait_for(lambda: "queue of jobs cannot be read" in server.log and "cannot be written" in server.log)
    postgres.start()
    api.until(run, "succeeded")
    api.until(api.start(plan(step(1, "wait", seconds=0))), "succeeded")
    assert gate.calls(1) == 1
    assert "starting another" not in server.log


def test_migrations_wait_for_another_machine_that_is_preparing_the_database(postgres, new_server):
    server = new_server(DATABASE_URL=postgres.url.removesuffix("postgres") + "fresh")
    asking = "SELECT 1 FROM pg_stat_activity WHERE query LIKE 'SELECT pg_try_advisory_lock%%'"
    with postgres.connect() as database:
        database.execute("CREATE DATABASE fresh")
    with ThreadPoolExecutor(1) as pool, psycopg.connect(server.environ["DATABASE_URL"]) as other_machine:
        other_machine.execute("SELECT pg_advisory_lock(%s)", [PREPARING])
        verified = pool.submit(server.command, "verify")
        wait_for(lambda: server.rows(asking), "the command to ask for the lock")
        assert server.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []
    assert "Verified" in verified.result().stdout
