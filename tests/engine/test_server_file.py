"""The MCP file is read as editors read it, and what cannot be honoured is refused by name."""

import json
from pathlib import Path

import pytest

from runs.engine.mcp.servers import Server, load_servers
from runs.engine.toolkit.errors import ToolError
from tests.support.helpers import ROOT

CASES = ROOT / "tests/cases/files"


def only_server(file, workspace):
    [server] = load_servers(file, workspace).servers
    return server


def saved(folder, text, name="mcp.json"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text if isinstance(text, str) else json.dumps({"servers": {"a": text}}))
    return folder / name


@pytest.mark.parametrize(
    ("name", "args"), [("mcp-comment.json", []), ("mcp-comma.json", ["x"]), ("mcp-wsfolder.json", ["/project/s.js"])]
)
def test_comments_trailing_commas_and_the_workspace_folder_are_read(name, args):
    launch = only_server(CASES / name, Path("/project")).launch()
    assert (launch.command, launch.args) == ("true", args)


def test_an_input_is_refused_by_name(tmp_path):
    with pytest.raises(ToolError, match=r"`\$\{input:t\}`, an input"):
        only_server(CASES / "mcp-input.json", tmp_path).launch()


def test_strings_in_a_file_with_comments_are_read_as_json_reads_them(tmp_path):
    args = ["https://a.example/*x*/", "a,]", "C:\\dir\\", "😀", 'say "hi"']
    file = saved(tmp_path, f'{{"servers": {{"a": {{"command": "x", /* C:\\dir */ "args": {json.dumps(args)},}}}}}}')
    assert only_server(file, tmp_path).launch().args == args


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (r'{"servers": {"a": {"args": ["\d+"]}}}', "`servers.a.args[0]` has a backslash by itself"),
        ('{"servers": {"a": {}, "a": {}}} // twice', 'Duplicate key "a"'),
        ('{"servers": {"a": {"command": "x"}}, "mcpServers": {"a": {}}}', "two different entries for the server `a`"),
        ('/* one\ntwo */ {\n"servers" {}}', "At line 3"),
        (" ", "It is empty"),
        ("[" * 5000, "cannot be read"),
    ],
    ids=["backslash", "key twice", "server twice", "syntax", "empty", "deep"],
)
def test_a_file_that_would_be_misread_says_why(tmp_path, text, cause):
    assert cause in load_servers(saved(tmp_path, text), tmp_path).error


def test_servers_are_taken_from_every_section_that_editors_use(tmp_path):
    text = json.dumps({"mcpServers": {"a": {}}, "servers": {"b": {}}, "mcp": {"servers": {"c": {}}}})
    assert [server.name for server in load_servers(saved(tmp_path, text), tmp_path).servers] == ["a", "b", "c"]


def test_variables_are_filled_once(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    monkeypatch.setenv("ODD", "${userHome}")
    args = ["${userHome}${/}a${pathSeparator}", "${workspaceFolderBasename}", "${env:ODD}", "${NOT_SET_HERE:-b}"]
    launch = Server("a", {"command": "x", "args": args, "description": "${unused}"}, Path("/src/shop")).launch()
    assert launch.args == ["/home/ann/a/", "shop", "${userHome}", "b"]


@pytest.mark.parametrize(
    ("name", "folder"),
    [("shop/.vscode/mcp.json", "shop"), ("shop/.cursor/mcp.json", "shop"), ("ann/.cursor/mcp.json", "workspace")],
)
def test_the_workspace_folder_of_an_editors_file_is_its_project_but_never_home(tmp_path, monkeypatch, name, folder):
    monkeypatch.setenv("HOME", str(tmp_path / "ann"))
    file = saved(tmp_path, {"command": "${workspaceFolder}"}, name)
    assert only_server(file, tmp_path / "workspace").launch().command == str(tmp_path / folder)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"args": ["${config:python.path}"]}, "`${config:python.path}`, which cannot be filled"),
        ({"args": ["${workspaceFolder:api}/a"]}, "`${workspaceFolder:api}`"),
        ({"args": ["${HOME:-${USER}}"]}, "`${HOME:-${USER}`"),
        ({"args": ["${HOME"]}, "`${HOME`"),
        ({"env": {"TOKEN": "$MY_TOKEN"}}, "`TOKEN` names a variable without braces"),
        ({"envFile": "absent.env"}, "absent.env, cannot be read: No such file"),
        ({"sandboxEnabled": True}, "`sandboxEnabled`"),
        ({"oauth": {"clientId": "a"}}, "`oauth`"),
        ({"arg": ["--read-only"]}, "Did you mean `args`?"),
        ({"Env": {}}, "Did you mean `env`?"),
        ({"env": {"A": "1"}, "environment": {"B": "2"}}, "both `env` and `environment`"),
        ({"disabled": "true"}, "wrong at `disabled`"),
        ({"timeoutSeconds": float("nan")}, "wrong at `timeoutSeconds`"),
        ({"type": "http"}, "Its `type` is `http`"),
        ({"transportType": "SSE"}, "SSE transport"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, more, cause):
    with pytest.raises(ToolError) as refusal:
        Server("a", {"command": "x"} | more, tmp_path).launch()
    assert cause in str(refusal.value)


def test_other_programs_own_keys_do_no_harm():
    keys = (
        "autoApprove",
        "alwaysAllow",
        "timeout",
        "description",
        "dev",
        "gallery",
        "version",
        "trust",
        "name",
        "icon",
    )
    assert Server("a", {"command": "x", "sandboxEnabled": False} | dict.fromkeys(keys, 1)).launch().command == "x"


def test_env_file_gives_variables_and_secrets_and_env_has_the_last_word(tmp_path):
    text = '# keys\r\nexport API_TOKEN="s3cr3t ${A}"\r\n\r\nMODE=file # why\r\nEMPTY=\r\n'
    (tmp_path / "vars.env").write_text(text, "utf-8-sig")
    entry = {"command": "x", "envFile": "${workspaceFolder}/vars.env", "env": {"MODE": "entry", "PORT": 80}}
    file = load_servers(saved(tmp_path, entry), tmp_path)
    assert file.servers[0].launch().env == {"API_TOKEN": "s3cr3t ${A}", "MODE": "entry", "EMPTY": "", "PORT": "80"}
    assert ("s3cr3t ${A}" in file.servers[0].secrets, file.env_files) == (True, [tmp_path / "vars.env"])


def test_a_broken_line_of_an_env_file_is_named_and_not_quoted(tmp_path):
    (tmp_path / "vars.env").write_text("A=1\n\nTOKEN: hunter2\n")
    with pytest.raises(ToolError, match="Line 3 of its `envFile`") as refusal:
        Server("a", {"command": "x", "envFile": "vars.env"}, tmp_path).launch()
    assert "hunter2" not in str(refusal.value)


def places(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    flag = "--" + name.lower().replace("_", "-")
    return [
        {"env": {name: value}},
        {"args": [f"${{{name}}}"]},
        {"headers": {name.replace("_", "-"): value}},
        *([{"args": [flag, value]}, {"args": [f"{flag}={value}"]}] if name.endswith(("KEY", "PHRASE", "WORD")) else []),
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PROJECT_KEY", "billing-service"),
        ("SPACE_KEY", "ENGINEERING_DOCS"),
        ("CACHE_KEY", "reports/weekly-v2"),
        ("SERVICE_KEY", "infrastructure"),
        ("KEYCLOAK_REALM", "internal-staff"),
        ("TOKENIZER", "bert-base-uncased"),
        ("AUTH_TYPE", "service_account"),
        ("OAUTH_CLIENT_ID", "billing-service"),
        ("OAUTH_REDIRECT_URI", "http://localhost:3000"),
        ("TOKEN_URL", "https://login.example.com/oauth2/token"),
        ("AUTH0_DOMAIN", "acme.eu.auth0.com"),
        ("AUTH_EMAIL", "jane@example.com"),
        ("KEYSPACE", "billing_service_prod_eu"),
        ("SECRET_NAME", "billing-service"),
    ],
)
def test_plain_words_are_no_secret_because_of_a_word_in_their_name(monkeypatch, name, value):
    for entry in places(name, value, monkeypatch):
        assert Server("a", entry).secrets == []
    assert Server("a", {"url": "https://a.example/?projectKey=billing-service"}).secrets == []


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PROJECT_KEY", "phc_4fT9xQ2mZ7pL1vB8"),
        ("PROJECT_KEY", "0b9c1a52-77de-4c1b-9a3e-5d2f8e6a4b10"),
        ("STRIPE_KEY", "sk_live_QwErTyUiOpAs"),
        ("OPENAI_KEY", "qwhdkzpalmxe"),
        ("PRODUCT_KEY", "4821-9930-1274"),
        ("BACKUP_KEY", "correct horse battery staple"),
        ("API_KEY", "billing-service"),
        ("ENCRYPTION_KEY", "purple-elephant"),
        ("DB_PASSWORD", "purple elephant dances"),
        ("DB_PASSWORD_PROD", "purple-elephant"),
        ("GPG_PASSPHRASE", "purple elephant dances"),
        ("AUTH_URL", "https://example.com/in/4fT9xQ2mZ7pL1vB8"),
        ("SECRET_URL", "https://example.com/purple-elephant"),
        ("SLACK_WEBHOOK_URL", "https://chat.example.com/services/T0/4fT9xQ2mZ7pL1vB8"),
        ("SMTP_PASS", "purple-elephant"),
        ("MYSQL_PWD", "purple-elephant"),
        ("GITHUB_PAT", "ghp_4fT9xQ2mZ7pL1vB8"),
        ("AUTH_HEADER", "Bearer 4fT9xQ2mZ7pL1vB8"),
    ],
)
def test_keys_passwords_and_passphrases_stay_secret(monkeypatch, name, value):
    for entry in places(name, value, monkeypatch):
        assert value in Server("a", entry).secrets


@pytest.mark.parametrize("name", ["Password", "Pwd", "AccountKey"])
def test_the_password_in_a_connection_string_is_a_secret_by_itself(name):
    entry = {"command": "a", "env": {"CONNECTION": f"Server=db;{name}=4fT9xQ2mZ7pL1vB8;Database=shop"}}
    assert "4fT9xQ2mZ7pL1vB8" in Server("a", entry).secrets
