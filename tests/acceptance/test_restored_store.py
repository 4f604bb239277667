"""The store of changed files goes through a backup into PostgreSQL, where two workers use it."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.helpers import ALL_TOOLS, plan, step, wait_for
from tests.support.previews import tree
from tests.support.trees import file, plant

VALUE = "zq-hunter2-7731"
FILES = {"notes.txt": file(f"one\r\n{VALUE}\r\n", 0o600), "tool": file(bytes(range(256)) * 400, 0o755)}


def apply(api, run):
    ready = wait_for(lambda: (now := api.run(run))["status"] == "review" and now)
    api.call("POST", f"/runs/{run}/approve", {"version": ready["version"], "preview": ready["preview"]["hash"]})
    api.until(run, "succeeded")
    return run


def test_a_restored_run_is_reverted_by_one_worker_and_redone_by_another(new_server, postgres, redis):
    old = new_server(DATABASE_URL=None).start(workers=1)
    old.policy.write_text(f'{ALL_TOOLS}[paths]\nwrite = ["**"]\n')
    api, first = old.api(), tree(plant(old.workspace, FILES))
    steps = plan(step(1, "edit_file", path="notes.txt", old="one", new="two"), step(2, "delete_file", path="tool"))
    run = apply(api, api.call("POST", "/runs", {"task": "Tidy", "plan": steps, "preview": True})["id"])
    second, patch = tree(old.workspace), api.request("GET", f"/runs/{run}/patch").content
    old.command("backup", str(backup := old.folder / "backup.zip"))
    old.stop()

    shared = {"AGENTUI_DATA": old.data, "DATABASE_URL": postgres.url, "REDIS_URL": redis.url}
    web, one, other = (new_server(**shared) for _ in range(3))
    web.command("restore", str(backup))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda server, half: server.start("--only", half, workers=1), (web, one), ("web", "worker")))
    api = web.api()
    assert (api.request("GET", f"/runs/{run}/patch").content, b"GIT binary patch" in patch) == (patch, True)
    undoing = api.call("POST", f"/runs/{run}/revert")["id"]
    api.until(undoing, "review")
    other.start("--only", "worker", workers=1)
    one.stop()
    apply(api, undoing)
    assert tree(old.workspace) == first
    apply(api, api.call("POST", f"/runs/{undoing}/revert")["id"])
    assert tree(old.workspace) == second

    wait_for(lambda: not web.rows("SELECT 1 FROM runs_run WHERE lease_until IS NOT NULL"))
    assert web.command("forget", "--value", input=VALUE).stdout.count("2 stored files") == 3
    assert [bytes(data) for [data] in web.rows("SELECT data FROM runs_storedfile")] == [FILES["tool"].data] * 3
    assert api.request("POST", f"/runs/{run}/revert").json()["code"] == "content_removed"
    assert "Verified" in web.command("verify").stdout
