"""A project that is added to a running server, and then backed up and restored elsewhere."""

import json
from contextlib import closing

from tests.support.helpers import ALL_TOOLS, plan, step, wait_for
from tests.support.inboxes import SECRET, Hooks
from tests.support.servers import PROBE


def test_every_process_takes_up_a_new_project_and_a_restore_brings_it_back(new_server, tmp_path):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/README.md").write_text("The key is shop-key-0123456789.")
    servers = {"probe": PROBE | {"env": {"PROBE_KEY": "shop-key-0123456789"}}}
    (mcp := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    (policy := tmp_path / "shop.toml").write_text(f'{ALL_TOOLS}\nread_only = ["*.echo"]\npath_args = {{ "*" = [] }}\n')
    server = new_server().start()
    api = server.api()
    server.command("project", "add", "shop", "--workspace", tmp_path / "shop", "--policy", policy, "--mcp", mcp)
    with closing(Hooks()) as hooks:
        server.command("project", "notify", "shop", input=f"{hooks.url} {SECRET}")
        wait_for(lambda: list(server.data.glob("mcp/*.json")), "its server to be listed")
        steps = plan(step(1, "read_file", path="README.md"), step(2, "probe.echo", text="Hello"))
        run = api.call("POST", "/runs", {"task": "A task", "plan": steps, "project": "shop"})["id"]
        api.approve(run, 1)
        outputs = [each["output"] for each in api.until(run, "succeeded")["steps"]]
        assert (outputs[0], outputs[1]["text"]) == ("The key is [secret].", "Hello")
        wait_for(lambda: "run.succeeded" in [each["type"] for each in hooks.verified], "the notice")
    recorded = "SELECT 1 FROM runs_event WHERE kind = 'policy.changed' AND body LIKE ?"
    wait_for(lambda: server.rows(recorded, '%"project":"shop"%'), "its policy to be recorded")
    assert "ok    project shop, MCP server probe" in server.command("doctor").stdout
    server.command("backup", tmp_path / "backup.zip")
    server.stop()

    text = policy.read_text()
    policy.unlink()
    elsewhere = new_server()
    advice = elsewhere.command("restore", tmp_path / "backup.zip").stdout.split("run: agentui ")[1].splitlines()[0]
    assert "1 target" in elsewhere.command(*advice.split()).stdout
    assert (elsewhere.data / "projects/shop.policy.toml").read_text() == text
