"""Adding, changing and archiving projects, and keeping their files, secrets and notices apart."""

import json
import shutil
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest
from django.core.management import CommandError

from agentui.cli import doctor
from runs import projects
from runs.actions.policy_history import note_policy
from runs.actions.projects import Places, add_project, change_project
from runs.errors import Conflict
from runs.masking import mask
from runs.models import Content, Event, Project, Schedule
from runs.models.notices import Notice
from runs.notifications.sending import every_address, send_to
from runs.state.policy_history import policy_changes
from tests.support.helpers import ALL_TOOLS, plan, step
from tests.support.inboxes import HIDDEN, SECRET, Hooks
from tests.support.inline import codes, refusal, work
from tests.support.projects import add, serve_with
from tests.support.record import printed
from tests.support.sandbox import require_sandbox
from tests.support.servers import PROBE

READ = plan(step(1, "read_file", path="README.md"))


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    (folder / "README.md").write_text("The shop's own words.")
    return folder


def submit(member, project, steps=READ, **body):
    return member.call("POST", "/runs", {"task": "A task", "plan": steps, "project": project} | body)


def refused(*arguments, **options):
    before = Event.objects.count()
    with pytest.raises(CommandError) as raised:
        printed("project", *arguments, **options)
    assert Event.objects.count() == before
    return str(raised.value)


def test_a_new_project_runs_in_its_own_folder_under_its_own_policy(home, operator, folder):
    said = printed("project", "add", "shop", "--workspace", folder, "--member", "operator:Operator")
    assert "operator (operator)" in said
    assert said in printed("project", "list")
    run = operator.approve(submit(operator, "shop")["id"])
    assert (run["project"], run["steps"][0]["output"]) == ("shop", "The shop's own words.")
    note_policy()
    home.policy_file("shop").write_text('[tools]\ndeny = ["read_file"]\n')
    note_policy()
    assert [codes(submit(operator, name)) for name in ("shop", "default")] == [["tool_not_allowed"], []]
    assert [len(policy_changes(project)) for project in projects.every_project()] == [1, 2]
    assert [each["project"] for each in operator.call("GET", "/runs?project=shop")["items"]] == ["shop", "shop"]


def test_what_cannot_be_a_project_is_refused_with_its_cause(home, operator, folder, tmp_path):
    (broken := tmp_path / "broken.toml").write_text("[tools\n")
    (link := tmp_path / "link").symlink_to(folder)
    (folder / "inner").mkdir()
    (free := tmp_path / "free").mkdir()
    printed("project", "add", "shop", "--workspace", folder)
    causes = {
        ("Web Shop", free): "small letters",
        ("../shop", free): "small letters",
        ("shop", free): "already a project shop",
        ("new", tmp_path / "missing"): "is not a folder",
        ("new", ""): "it is empty",
        ("new", home.keys): "in agentui's data folder",
        ("new", link): "is the workspace of the project shop",
        ("new", link / "inner"): "is inside the workspace of the project shop",
        ("new", tmp_path): "contains the workspace of the project shop",
        ("new", free, "--policy", home.policy): "is the policy of the project default",
        ("new", free, "--policy", broken): "at line 1",
        ("new", free, "--policy", free / "missing.toml"): "cannot be read",
        ("new", free, "--mcp", broken): "The MCP file broken.toml cannot be read",
        ("new", free, "--member", "operator"): "write USER:ROLE",
        ("new", free, "--member", "nobody:admin"): "There is no user nobody",
        ("new", free, "--member", "operator:admin", "--member", "operator:auditor"): "two roles",
    }
    for (name, *rest), cause in causes.items():
        assert cause in refused("add", name, "--workspace", *rest)
    assert Project.objects.count() == 2
    with pytest.raises(Conflict, match="is inside the workspace of the project shop"):
        serve_with(workspace=folder / "inner")


def test_an_archived_project_can_only_be_read(home, operator):
    add(home, "shop")
    run = submit(operator, "shop")["id"]
    assert f"1 unfinished run ({run})" in refused("archive", "shop")
    operator.approve(run)
    operator.call("POST", "/schedules", {"project": "shop", "task": "Report", "cron": "0 9 * * MON", "zone": "UTC"})
    printed("project", "archive", "shop")
    assert Schedule.objects.get().is_paused
    assert operator.run(run)["status"] == "succeeded"
    for body in ({"project": "shop"}, {"follows": run}):
        assert refusal(operator.request("POST", "/runs", {"task": "More"} | body)) == (409, "project_archived")
    assert "the only project in use" in refused("archive", "default")
    printed("project", "archive", "shop", "--undo")
    assert submit(operator, "shop")["status"] == "review"


def test_a_run_without_a_project_goes_to_the_default_or_the_only_one(home, operator):
    add(home, "shop")
    earlier = operator.approve(submit(operator, "shop")["id"])["id"]
    assert [submit(operator, None, **body)["project"] for body in ({}, {"follows": earlier})] == ["default", "shop"]
    moved = {"task": "More", "project": "default", "follows": earlier}
    assert refusal(operator.request("POST", "/runs", moved)) == (422, "other_project")
    operator.pages.post(f"/runs/{earlier}/again")
    assert operator.call("GET", "/runs")["items"][0]["project"] == "shop"
    Project.objects.filter(name="default").update(is_archived=True)
    assert submit(operator, None)["project"] == "shop"
    add(home, "blog")
    assert refusal(operator.request("POST", "/runs", {"task": "Where?"})) == (422, "project_needed")


def reaching(member, project, path):
    return codes(submit(member, project, plan(step(1, "read_file", path=path))))


def test_no_tool_reaches_another_project_through_a_link_or_by_a_file_in_its_own_folder(home, operator, folder):
    blog = add(home, "blog")
    (policy := blog.workspace / "docs/shop.toml").write_text("[tools]\n")
    (servers := blog.workspace / "docs/servers.json").write_text('{"mcpServers": {}}')
    (blog.workspace / "docs/linked").symlink_to(folder)
    (blog.workspace / "docs/second-name.toml").hardlink_to(policy)
    assert reaching(operator, "blog", "docs/shop.toml") == []
    add_project("shop", Places(folder, policy, servers), {})
    for name in ("shop.toml", "servers.json", "second-name.toml"):
        assert reaching(operator, "blog", f"docs/{name}") == ["path_denied"]
    assert reaching(operator, "blog", "docs/linked/README.md") == ["path_traversal"]


@pytest.fixture
def nested(home, tmp_path, folder):
    """The workspace of `shop` is a link, which has since been pointed into that of `blog`."""
    (link := tmp_path / "current").symlink_to(folder)
    blog, shop = add(home, "blog"), add_project("shop", Places(link), {})
    link.unlink()
    link.symlink_to(shutil.move(folder, blog.workspace / "docs/shop"))
    return blog, shop


def test_a_project_that_comes_to_lie_inside_another_is_cut_out_of_it(operator, nested):
    assert reaching(operator, "blog", "docs/shop/README.md") == ["path_denied"]
    assert reaching(operator, "shop", "README.md") == []
    looking = plan(step(1, "list_files", path="docs"), step(2, "search", query="own words"))
    outputs = str([each["output"] for each in operator.approve(submit(operator, "blog", looking)["id"])["steps"]])
    assert ("runbook.md" in outputs, "shop" in outputs) == (True, False)
    faults = [check.fault for check in doctor._workspace_and_policy(nested[1], projects.scope(nested[1]))]
    assert "is inside the workspace of the project blog" in faults[0]


def test_the_arguments_of_a_listed_tool_may_not_name_another_project(home, operator, nested):
    listing = [{"name": "fetch", "inputSchema": {"type": "object", "properties": {"what": {"type": "string"}}}}]
    (home.project_files / "tools.json").write_text(json.dumps(listing))
    blog, shop = nested
    shop.policy.write_text(f'{ALL_TOOLS}\nexternal = "tools.json"\n')

    def is_denied(path):
        found = submit(operator, "shop", plan(step(1, "fetch", what=str(path))), execute=False)["findings"]
        return any("another project" in each["message"] for each in found)

    assert all(map(is_denied, [blog.workspace / "README.md", blog.policy, home.policy, home.workspace / "README.md"]))
    assert not is_denied(shop.workspace / "README.md")


@pytest.mark.slow
def test_a_command_sees_no_other_project_even_where_its_policy_shows_the_folder(home, operator, nested, tmp_path):
    require_sandbox()
    blog, _ = nested
    (shared := tmp_path / "shared/wiki").mkdir(parents=True)
    (shared / "page.md").write_text("The wiki's own words.")
    (shared.parent / "notes.md").write_text("Shared notes.")
    add_project("wiki", Places(shared), {})
    blog.policy.write_text(f'{ALL_TOOLS}\n[commands]\nread = ["{shared.parent}", "{shared}"]\n')
    command = f"cat {shared.parent}/notes.md {shared}/page.md docs/shop/README.md 2>/dev/null; true"
    run = submit(operator, "blog", plan(step(1, "run_command", command=command)), preview=True)["id"]
    work()
    said = json.dumps(operator.run(run)["preview"])
    assert ("Shared notes." in said, "own words" in said) == (True, False)


def test_two_projects_with_one_mcp_file_have_their_own_servers_and_its_secrets_are_masked(home, tmp_path):
    (file := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"probe": PROBE | {"env": {"KEY": HIDDEN}}}}))
    assert mask(HIDDEN) == HIDDEN
    for name in ("blog", "shop"):
        change_project(add(home, name), Places(mcp=file), {})
    assert len({server.key for each in projects.in_use() for server in projects.server_file(each).servers}) == 2
    assert HIDDEN not in mask(f"It is {HIDDEN}.")


def test_each_projects_notices_go_to_its_own_targets_whose_urls_are_stored_nowhere_else(home, operator, settings):
    add(home, "shop")
    add(home, "blog")
    with closing(Hooks()) as of_default, closing(Hooks()) as of_shop:
        settings.AGENTUI = replace(home, webhook_url=of_default.url, webhook_secret=SECRET)
        said = printed("project", "notify", "shop", typed=f"# Ours\r\n{of_shop.url} {SECRET}\r\n".encode("utf-8-sig"))
        for name in ("default", "shop", "blog"):
            submit(operator, name, task=f"Do not post to {of_shop.url}")
        for address in every_address():
            send_to(address.name)
        told = [[each["data"]["project"] for each in hooks.verified] for hooks in (of_default, of_shop)]
    assert (told, Notice.objects.count(), "1 target" in said) == ([["default"], ["shop"]], 0, True)
    stored = [said, *Event.objects.values_list("body", flat=True), *Content.objects.values_list("body", flat=True)]
    assert not any(HIDDEN in text for text in stored)
    assert home.targets_file("shop").stat().st_mode & 0o077 == 0


@pytest.mark.filterwarnings("ignore:'imghdr' is deprecated")  # Apprise imports it
def test_targets_that_cannot_work_are_refused_without_repeating_them(home):
    add(home, "shop")
    printed("project", "notify", "shop", typed=b"json://127.0.0.1/kept")
    for typed in ("", f"nothing://{HIDDEN}", f"http://127.0.0.1/{HIDDEN} whsec_short"):
        assert HIDDEN not in refused("notify", "shop", typed=typed.encode())
    assert [address.url for address in every_address()] == ["json://127.0.0.1/kept"]
    printed("project", "notify", "shop", "--none")
    assert every_address() == []


@pytest.mark.django_db(transaction=True)
def test_a_backup_holds_each_projects_policy_wherever_it_is_kept(home, folder, tmp_path):
    (policy := tmp_path / "elsewhere.toml").write_text("max_steps = 7\n[tools]\n")
    add_project("shop", Places(folder, policy), {})
    blog = add(home, "blog")
    printed("backup", tmp_path / "backup.zip")
    with zipfile.ZipFile(tmp_path / "backup.zip") as archive:
        kept = [archive.read(f"projects/{name}.policy.toml") for name in ("shop", "blog")]
    assert kept == [policy.read_bytes(), blog.policy.read_bytes()]
