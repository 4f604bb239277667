import stat

import httpx2

from tests.support.helpers import plan, step, wait_for
from tests.support.messages import KEY
from tests.support.postgres import sqlite_only

READ = plan(step(1, "read_file", path="src/config.py"))


def test_a_task_is_planned_and_run_by_real_workers(new_server, messages):
    messages.will(plan(step(1, "read_file", path="src/config.py"), step(2, "synthesize", 1)), "The answer.")
    api = new_server(ANTHROPIC_API_KEY=KEY, ANTHROPIC_BASE_URL=messages.url).start().api()
    run = api.submit()
    api.until(run, "review")
    api.call("POST", f"/runs/{run}/approve", {"version": 1})
    assert api.until(run, "succeeded")["result"] == "The answer."


def test_a_wrong_api_key_fails_the_run_and_is_named(new_server, messages):
    server = new_server(ANTHROPIC_API_KEY="sk-ant-wrong-dummy-key", ANTHROPIC_BASE_URL=messages.url).start()
    api = server.api()
    run = api.until(api.submit(task="Keep these words"), "failed")
    assert "ANTHROPIC_API_KEY" in run["error"]
    assert run["task"] == "Keep these words"
    assert len(messages.requests) == 1
    assert "wrong-dummy-key" not in run["error"] + server.log


def test_the_greeting_has_the_paths_and_a_link_until_an_admin_has_a_password(new_server):
    server = new_server().start("--only", "web")
    for expected in (server.data, server.workspace, server.policy, "offline planner"):
        assert str(expected) in server.log
    assert not httpx2.get(server.admin_link, trust_env=False).is_error
    server.stop()
    assert server.start("--only", "web").admin_link
    server.command("user", "admin", "--password", input="a long enough password\n")
    server.stop()
    assert "/sign-in/link" not in server.start("--only", "web").log


def test_plans_work_in_the_workspace_that_is_named(new_server):
    server = new_server()
    (server.folder / "my project").mkdir()
    (server.folder / "my project/notes.txt").write_text("mine")
    # The folder that `serve` starts in is no place to import from.
    (server.folder / "django.py").write_text("raise SystemExit(1)")
    api = server.start("--workspace", "my project").api()
    assert api.until(api.start(plan(step(1, "read_file", path="notes.txt"))), "succeeded")["result"] == "mine"
    assert f"Workspace  {server.folder}/my project\n" in server.log


def test_a_policy_file_that_is_named_but_missing_blocks_every_plan(new_server, tmp_path):
    server = new_server(AGENTUI_POLICY=tmp_path / "mistyped.toml").start("--only", "web")
    assert "mistyped.toml cannot be read" in server.log
    api = server.api()
    assert [finding["code"] for finding in api.run(api.submit(READ))["findings"]] == ["policy_error"]


@sqlite_only
def test_keys_and_database_are_private_even_in_an_open_folder(new_server):
    server = new_server()
    server.data.mkdir(mode=0o755)
    server.command("verify")
    for name in ("keys/secret", "keys/signing.pem", "agentui.sqlite3"):
        assert stat.S_IMODE((server.data / name).stat().st_mode) == 0o600


def test_a_review_outlasts_a_restart_of_everything(new_server):
    server = new_server().start()
    api = server.api()
    run = api.submit(task="What is in src/config.py?")
    before = api.until(run, "review")
    server.stop()
    server.start()
    assert api.run(run) == before
    api.call("POST", f"/runs/{run}/approve", {"version": before["version"]})
    assert api.until(run, "succeeded")["result"]


def test_web_and_workers_run_apart(new_server):
    web = new_server().start("--only", "web")
    api = web.api()
    run = api.start(READ)
    assert len(web.descendants()) == 1
    assert health(web) == 503
    workers = new_server(AGENTUI_DATA=web.data).start("--only", "worker")
    assert "http://" not in workers.log
    assert api.until(run, "succeeded")["result"] == (web.workspace / "src/config.py").read_text()
    wait_for(lambda: health(web) == 200, "the workers' heartbeats")


def health(server):
    return httpx2.get(f"{server.url}/healthz", trust_env=False).status_code
