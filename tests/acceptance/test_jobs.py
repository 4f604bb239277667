"""The git and webhook jobs in docs/how-to.md, as that page gives them, on one real server."""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, missing, wait_for
from tests.support.messages import KEY, say
from tests.support.server import Server, wait_until_gone
from tests.support.site import Page, Site

_, SECTIONS, _ = re.split(r"## Fix a typo|## Write a report", (ROOT / "docs/how-to.md").read_text())
MCP_FILE, GIT_POLICY, GIT_PLAN, REPORT_POLICY, REPORT_PLAN = re.findall(r"```\w+\n(.*?)```", SECTIONS, re.DOTALL)
SECRET_PATH, TOKEN = "/hooks/T0SECRET9f2a4", "token-5f2c9e1d77"


@pytest.fixture(scope="module")
def site():
    site = Site()
    yield site
    site.close()


def git(server, *arguments):
    return subprocess.run(["git", *arguments], cwd=server.repository, check=True, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def server(tmp_path_factory, site, model):
    shutil.which("git") or missing("git", "Install it with your package manager.")
    folder = tmp_path_factory.mktemp("jobs")
    (folder / "mcp.json").write_text(MCP_FILE)
    server = Server(
        folder,
        AGENTUI_MCP=folder / "mcp.json",
        AGENTUI_WORKSPACE=folder / "repository",
        PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        TEAM_HOOK=site.url + SECRET_PATH,
        TEAM_TOKEN=TOKEN,
        ANTHROPIC_API_KEY=KEY,
        ANTHROPIC_BASE_URL=model.url,
    )
    server.repository = shutil.copytree(ROOT / "agentui/sample", folder / "repository")
    (server.repository / "README.md").write_text("You will recieve a reply.\n")
    for command in ("init", "config user.name Test", "config user.email test@example.com", "add .", "commit -m Begin"):
        git(server, *command.split())
    server.start(workers=1)
    server.admin = server.api()
    yield server
    family = server.descendants()
    server.stop()
    wait_until_gone(*family)


def test_fix_a_typo_and_commit_it_once_that_is_confirmed(server):
    server.policy.write_text(GIT_POLICY)
    api, run = server.admin, server.admin.submit(GIT_PLAN)
    wait_for(lambda: [each["code"] for each in api.run(run)["findings"]] == ["rule"], "the git server's tools")
    api.approve(run, 1)
    assert "+You will receive" in json.dumps(api.until(run, "waiting")["steps"][2]["output"])
    assert git(server, "log", "--format=%s") == "Begin\n"
    api.decide(run, 4, "confirm")
    api.until(run, "succeeded")
    assert git(server, "log", "--format=%s") == "Fix a typo\nBegin\n"
    assert git(server, "show", "HEAD:README.md") == "You will receive a reply.\n"


def use_report_policy(server, site):
    server.policy.write_text(re.sub(r"\w+\.example\.com", site.host, REPORT_POLICY))


def test_sum_up_five_sources_and_post_the_report_with_no_trace_of_the_secret(server, site, model):
    use_report_policy(server, site)
    together = threading.Barrier(3, timeout=30)

    def source(seen):
        together.wait()
        return Page(f"All about {seen.path}")

    def summary(request):
        asked = request["messages"][0]["content"]
        return say(f"Report on {asked.count('A summary')} summaries" if "Merge" in asked else "A summary")

    site.pages = dict.fromkeys(("/incidents", "/releases", "/uptime"), source)
    site.pages[SECRET_PATH] = lambda seen: Page({"path": seen.path} | seen.headers)
    model.otherwise = summary
    api = server.admin
    run = api.start(REPORT_PLAN.replace("https://status.example.com", site.url))
    assert api.until(run, "waiting")["steps"][11]["resolved_args"]["json"] == {"text": "Report on 5 summaries"}
    api.decide(run, 12, "confirm")
    api.until(run, "succeeded")

    [posted] = [seen for seen in site.requests if seen.method == "POST"]
    assert (json.loads(posted.body), posted.headers["Authorization"]) == (
        {"text": "Report on 5 summaries"},
        f"Bearer {TOKEN}",
    )
    export = api.request("GET", f"/runs/{run}/export").content
    assert b"Report on 5 summaries" in export
    kept = [export, server.log.encode(), json.dumps(model.requests).encode()]
    kept += [file.read_bytes() for file in server.data.rglob("*") if file.is_file()]
    assert [secret for secret in (TOKEN, "T0SECRET") if any(secret.encode() in each for each in kept)] == []


def test_doctor_passes_what_works_and_names_what_does_not(server, site, monkeypatch):
    use_report_policy(server, site)
    healthy = server.command("doctor").stdout
    assert all(f"ok    {name}" in healthy for name in ("MCP server git", "endpoint team", "model claude-sonnet-5-6"))

    broken = server.folder / "broken.json"
    broken.write_text('{"mcpServers": {"gone": {"command": "no-such-program"}}}')
    for name, value in {"ANTHROPIC_API_KEY": "sk-wrong", "TEAM_TOKEN": "", "AGENTUI_MCP": str(broken)}.items():
        monkeypatch.setitem(server.environ, name, value)
    done = server.command("doctor", check=False)
    assert done.returncode == 1
    assert all(cause in done.stdout for cause in ("key was not accepted", "TEAM_TOKEN", "no-such-program"))
    assert "T0SECRET" not in healthy + done.stdout
