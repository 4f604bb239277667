import json

import pytest

from runs.engine.mcp.server_tools import Listing, Listings
from runs.engine.mcp.servers import load_servers
from runs.engine.policy.file import parse_policy
from runs.engine.tools.assemble import assemble_scope
from tests.engine.helpers import check, check_command, found, put, read


def entry(name, *arguments):
    return {"name": name, "inputSchema": {"type": "object", "properties": {each: {} for each in arguments}}}


def rule(tool, require="{}"):
    return f'[[rules]]\nname = "r"\ntool = "{tool}"\nrequire = {require}'


GIT = [
    entry("git_log", "repo_path"),
    entry("git_commit", "repo_path", "message"),
    entry("git_add", "repo_path", "files"),
]
UP, DOWN = Listing(tools=GIT), Listing(tools=GIT, error="It has exited.")


@pytest.fixture
def server(tmp_path):
    put(tmp_path, {"mcp.json": json.dumps({"mcpServers": {"git": {"command": "never-started"}}})})
    return load_servers(tmp_path / "mcp.json", tmp_path).servers[0]


@pytest.fixture
def scope_with(root, server):
    def make(text, listing=UP, external=None):
        file = parse_policy(f"[tools]\n{text}\n")
        assert file.error is None
        return assemble_scope(file, root, [(server, listing)], external, protected=[], has_model=False)

    return make


@pytest.mark.parametrize(
    ("text", "key", "meant", "line"),
    [
        ('deny = ["Write_File"]', "tools.deny[0]", "write_file", 2),
        ('deny = [\n"wait",\n"write-file",\n]', "tools.deny[1]", "write_file", 4),
        ('deny = ["write_file "]', "tools.deny[0]", "write_file", 2),
        ('deny = ["write_file, edit_file"]', "tools.deny[0]", "write_file", 2),
        ('deny = ["HTTP_*"]', "tools.deny[0]", "http_get", 2),
        ('allow = ["serach"]', "tools.allow[0]", "search", 2),
        ('confirm = ["edit_files"]', "tools.confirm[0]", "edit_file", 2),
        ('no_confirm = ["writeFile"]', "tools.no_confirm[0]", "write_file", 2),
        ('deny = ["git_commit"]', "tools.deny[0]", "git.git_commit", 2),
        ('deny = ["mcp__git__git_commit"]', "tools.deny[0]", "git.git_commit", 2),
        ('deny = ["git"]', "tools.deny[0]", "git.*", 2),
        ('confirm = ["git.git_comit"]', "tools.confirm[0]", "git.git_commit", 2),
        ('path_args = { "Git.*" = ["repo_path"] }', "tools.path_args.Git.*", "git.git_log", 2),
        ('path_args = { "git.*" = ["repoPath"] }', "tools.path_args.git.*", "repo_path", 2),
        (rule("Synthesize"), "rules[0].tool", "synthesize", 4),
        (rule("\uff53earch"), "rules[0].tool", "search", 4),
        (rule("synthesise"), "rules[0].tool", "synthesize", 4),
        (rule("synthesize", "{ properties.max_word.maximum = 5 }"), "rules[0].require", "max_words", 5),
        (rule("write_file", '{ not.anyOf = [{ required = ["file_path"] }] }'), "rules[0].require", "path", 5),
        (rule("git.git_commit", "{ properties.Message.maxLength = 5 }"), "rules[0].require", "message", 5),
    ],
)
def test_a_name_that_is_surely_wrong_is_an_error_with_the_nearest_name(scope_with, text, key, meant, line):
    scope = scope_with(text)
    assert f"`{key}` has `" in scope.policy_file.error
    assert f"(did you mean `{meant}`?) (at line {line})" in scope.policy_file.error
    assert found(check(scope, read(1))) == [(None, "policy", "policy_error", "deny")]


@pytest.mark.parametrize(
    ("text", "notice"),
    [
        ('deny = ["shell"]', "`tools.deny[0]` has `shell`, which matches no tool."),
        ('deny = ["create_file"]', "`create_file`, which matches no tool"),
        ('deny = ["*.delete_*"]', "`*.delete_*`, which matches no tool"),
        ('deny = ["write_file", "write_files"]', "`write_files`, which matches no tool"),
        ('deny = ["git.git_push"]', "`git.git_push`, which matches no tool"),
        ('deny = ["git2.git_commit", "gits.git_add"]', "(did you mean `git.git_commit`?)"),
        ('read_only = ["git.Git_Log"]', "(did you mean `git.git_log`?)"),
        ('path_args = { "git.*" = ["repo_path", "target"] }', "`target`, which is not an argument of `git.*`"),
        (rule("*", "{ properties.paths.maxItems = 1 }"), "`paths`, which is not an argument of `*`"),
        ('[paths]\nallow_secrets = [".env.test"]', "stays denied while `paths.deny` has `.env*`"),
    ],
)
def test_a_name_that_may_be_meant_is_only_noticed(scope_with, text, notice):
    scope = scope_with(text)
    assert (scope.policy_file.error, notice in scope.policy_notices[0]) == (None, True)


@pytest.mark.parametrize(
    "listing", [UP, DOWN, Listing(error="It has exited."), None], ids=["up", "down", "never", "new"]
)
def test_a_sound_policy_works_whatever_the_state_of_its_server(scope_with, listing):
    text = (
        'allow = ["*_file", "git.git_add", "git.git_commit"]\nread_only = ["git.git_log"]\ndeny = ["git.*_commit"]\n'
        'path_args = { "git.*" = ["repo_path", "files"], "*" = [] }\n'
    )
    scope = scope_with(text + rule("git.git_commit", "{ properties.message.maxLength = 72 }"), listing)
    assert found(check(scope, read(1))) == []
    assert all("until the MCP server `git` answers" in notice for notice in scope.policy_notices)
    assert bool(scope.policy_notices) == (listing not in (UP, DOWN))


def test_what_a_server_listed_before_it_went_down_proves_no_name_wrong(scope_with):
    assert scope_with('deny = ["git.git_commits", "git_add"]', DOWN).policy_file.error is None


def test_a_tool_that_is_listed_but_left_out_may_be_named(scope_with):
    listing = Listing(tools=[*GIT, {"name": "git_logs", "inputSchema": {"type": "nonsense"}}])
    scope = scope_with('deny = ["git.git_logs"]', listing)
    assert ("git.git_logs" in scope.catalog, scope.policy_notices) == (False, ())


def test_external_tools_count_and_while_they_cannot_be_read_no_name_is_wrong(scope_with, tmp_path):
    file = put(tmp_path, {"tools.json": json.dumps([entry("Search"), entry("scale")])}) / "tools.json"
    assert scope_with('allow = ["Search"]', external=file).policy_notices == ()
    assert "did you mean `scale`" in scope_with('deny = ["Scale"]', external=file).policy_file.error
    file.write_text("{")
    assert scope_with('allow = ["Search"]', external=file).policy_file.error is None


@pytest.mark.slow
def test_the_check_command_knows_the_tools_that_the_server_knows(root, server, scope_with):
    (root.parent / "data").mkdir()
    Listings(root.parent / "data/mcp").write(server, UP)

    def command(text):
        put(root.parent, {"policy.toml": f"[tools]\n{text}\n"})
        plan = json.dumps([read(1)]).encode()
        return check_command(root, "-", "--policy", "../policy.toml", stdin=plan, AGENTUI_MCP="../mcp.json")

    wrong = 'deny = ["Write_File", "git.git_comit"]'
    status, out, _ = command(wrong)
    assert (status, scope_with(wrong).policy_file.error in out) == (1, True)
    notice = "In the policy, `tools.deny[0]` has `shell`, which matches no tool.\n"
    assert command('deny = ["shell"]') == (0, "Approvable: 1 step.\n", notice)


@pytest.mark.parametrize("pattern", ["*.{key,crt}", "~/secrets/", " secrets/"])
def test_a_path_pattern_that_could_not_match_what_it_means_is_an_error(pattern):
    error = parse_policy(f'[tools]\n[paths]\ndeny = ["{pattern}"]').error
    assert (f"`paths.deny` has `{pattern}`" in error, "(at line 3)" in error) == (True, True)
