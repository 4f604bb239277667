import pytest

from runs.engine.policy.credentials import CREDENTIAL_FILES
from runs.engine.toolkit import links
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.paths import Access
from tests.engine.helpers import check, found, put, read, run, scope_of, write

OWN_LIST = '[paths]\nwrite = ["**"]\ndeny = ["private/"]\n'
SECRETS = [
    *(".npmrc", ".netrc", ".aws/credentials", "id_ed25519", "tls/server.key", "infra/prod.tfvars", ".pypirc"),
    *(".git-credentials", ".mcp.json", ".env", "web/.env.production", "deploy/prod.env", ".git/config", "a/KEY.PEM"),
    *("home/.cargo/credentials.toml", ".gem/credentials", ".m2/settings.xml", ".gradle/gradle.properties"),
    *(".docker/config.json", ".kube/config", ".ssh/deploy", ".gnupg/private-keys-v1.d/a", ".config/gcloud/a.db"),
    *("terraform.tfstate", "terraform.tfstate.backup", "app/release.jks", ".vscode/mcp.json", "auth.json"),
    *(".npmrc.bak", "server.key~", ".git/hooks/pre-commit.sample"),
]
ORDINARY = [
    *(".env.example", "web/.env.local.sample", "example.env", "prod.tfvars.example", "id_ed25519.pub", "ca.crt"),
    *("src/secrets.py", "src/credentials/store.go", "src/key.ts", "src/env.js", "src/token.py", "src/keystore.rs"),
    *("locales/en/auth.json", "abi/Token.json", "gradle.properties", "settings.xml", ".cargo/config.toml", "main.tf"),
    *(".github/workflows/ci.yml", ".gitattributes", ".docker/Dockerfile", "config.json", "docs/npmrc.md"),
]


def paths(output):
    return sorted(item["path"] for item in output["items"])


def refusal(scope, path):
    return scope.workspace.rules.judge(path, Access.READ).refusal


@pytest.mark.parametrize("policy", ["", OWN_LIST], ids=["default", "own deny list"])
def test_credential_files_are_never_searched_listed_read_or_written(tmp_path, policy):
    scope = scope_of(put(tmp_path, dict.fromkeys([*SECRETS, "notes.md"], "token hunter2")), policy)
    assert paths(run(scope, "search", query="hunter2")) == paths(run(scope, "list_files")) == ["notes.md"]
    for path in SECRETS:
        for step in (read(1, path), write(1, path)):
            assert found(check(scope, step)) == [(1, "args.path", "path_denied", "deny")], path
        with pytest.raises(ToolError, match="policy denies"):
            run(scope, "read_file", path=path)


def test_source_files_and_templates_stay_open(tmp_path):
    scope = scope_of(put(tmp_path, dict.fromkeys(ORDINARY, "needle")), OWN_LIST)
    assert paths(run(scope, "search", query="needle")) == sorted(ORDINARY)


def test_every_listed_pattern_denies_a_file(tmp_path):
    scope = scope_of(tmp_path, "[paths]\ndeny = []")
    names = [pattern.strip("/").replace("*", "x") for patterns in CREDENTIAL_FILES.values() for pattern in patterns]
    assert [name for name in names if refusal(scope, name) != "denied"] == []


def test_the_finding_says_what_such_a_file_holds(scope):
    listed, denied = check(scope, read(1, "web/.npmrc"), read(2, ".env.local")).findings
    assert "Such files hold tokens for package registries" in listed.message
    assert "Such files hold the passwords and tokens that a program runs with" in denied.message
    # Naming it there would not help while the team's own list denies it.
    assert ("allow_secrets" in listed.message, "allow_secrets" in denied.message) == (True, False)


def test_allow_secrets_opens_what_it_names_unless_the_deny_list_covers_it(tmp_path):
    put(tmp_path, dict.fromkeys([".npmrc", "web/.npmrc", ".ssh/config", ".ssh/deploy", "private/a.key"], "needle"))
    scope = scope_of(tmp_path, OWN_LIST + 'allow_secrets = ["/.npmrc", ".ssh/config", "*.key"]')
    assert paths(run(scope, "search", query="needle")) == [".npmrc", ".ssh/config"]


@pytest.mark.parametrize("denied", [".env.local", "private/salaries.csv", ".aws/credentials"])
def test_a_hard_link_to_a_denied_file_is_denied(root, denied):
    scope = scope_of(put(root, {denied: "hunter2", "open.txt": "hunter2"}), OWN_LIST)
    (root / "twin.txt").hardlink_to(root / "open.txt")
    assert refusal(scope, "twin.txt") is None
    (root / "notes.txt").hardlink_to(root / denied)
    assert "hard link" in check(scope, read(1, "notes.txt")).findings[0].message
    assert paths(run(scope, "search", query="hunter2")) == ["open.txt", "twin.txt"]
    (root / denied).unlink()
    assert refusal(scope, "notes.txt") is None


def test_the_workspace_is_scanned_once_for_many_old_hard_links(root, scope, monkeypatch):
    scans, files_below = [], links.files_below
    monkeypatch.setattr(links, "CLOCK_TICK", 0)
    monkeypatch.setattr(links, "files_below", lambda root: scans.append(root) or files_below(root))
    for number in range(5):
        (root / f"{number}.py").hardlink_to(root / "src/llm.py")
    assert ([refusal(scope, f"{number}.py") for number in range(5)], len(scans)) == ([None] * 5, 1)


@pytest.mark.parametrize(
    "name",
    ["#.env#", "server.key.1", "key.pem.txt", ".npmrc.bak.2025-01-31", ".netrc_old", ".pypirc.tmp", "secrets.prod.yml"],
)
def test_a_copy_of_a_credential_file_is_not_searched(root, scope, name):
    put(root, {name: "token=abc", "secrets.example.yml": "token=abc", "monkey.txt": "token=abc"})
    found = run(scope, "search", query="token=abc")["items"]
    assert [item["path"] for item in found] == ["monkey.txt", "secrets.example.yml"]
