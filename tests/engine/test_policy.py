import pytest

from runs.engine.policy.file import DEFAULT_TEXT, load_policy, parse_policy
from tests.engine.helpers import put

RULE = '[[rules]]\nname = "r"\n'


def test_written_default_equals_the_built_in_one_but_for_commands():
    assert parse_policy().error is None
    assert parse_policy(DEFAULT_TEXT.replace(' "run_command",', "")).policy == parse_policy("[tools]").policy


def test_key_left_out_of_a_table_keeps_its_default():
    paths = parse_policy('[tools]\n[paths]\nwrite = ["out/**"]').policy.paths
    assert (paths.write, paths.deny) == (["out/**"], [".env*", ".git/", "*.pem", "id_rsa*"])


def test_deny_wins_over_allow():
    policy = parse_policy('[tools]\nallow = ["git.*"]\ndeny = ["*.push"]').policy
    assert [policy.allows_tool(name) for name in ("git.log", "git.push", "wait")] == [True, False, False]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("\nmax_step = 5\n[tools]", 2, "`max_step` is not a known key"),
        ("[tools]\n\nmax_steps = 5", 3, "`tools.max_steps` is not a known key"),
        ('# max_steps = 1\nmax_steps = "5"\n[tools]', 2, "valid integer"),
        ("max_parallel = 0\n[tools]", 1, "greater than or equal to 1"),
        ("max_cost_usd = nan\n[tools]", 1, "finite"),
        ('unlisted = "allow"\n[tools]', 1, "'override' or 'deny'"),
        ('[tools]\ndeny = []\n[paths]\ndeny = "*.pem"', 4, "`paths.deny` should be a valid list"),
        ("[tools]\n[path]", 2, "`path` is not a known key"),
        ("[tools]\nallow = [read_file]", 2, "Invalid value"),
        ('[tools]\nallow = ["a",', 2, "its end"),
        ("[tools]\nallow =\xa0[]", 2, "no-break"),
        ('[tools]\n[paths]\ndeny = ["!"]', 3, "pattern that cannot be used"),
        ('[tools]\n[paths]\ndeny = ["./secrets/"]', 3, "matches nothing"),
        ("[tools]\n[paths]\ndeny = ['config\\keys']", 3, "matches nothing"),
        (f"[tools]\n{RULE}require = {{}}\n{RULE}", 5, "`rules[1]` needs `require`"),
        (f'[tools]\n{RULE}require = {{}}\neffect = "block"', 5, "'deny'"),
        (f'[tools]\n{RULE}require = {{ type = "text" }}', 4, "not a valid JSON Schema"),
        (f"[tools]\n{RULE}require = {{ max_words = {{ maximum = 5 }} }}", 4, "unknown keyword `max_words`"),
        (f"[tools]\n{RULE}require.properties.a.maximun = 5", 4, "did you mean `maximum`"),
        (f"[tools]\n{RULE}require.properties.a.enum = [2030-01-01]", 4, "Put it in quotes"),
    ],
)
def test_error_names_its_cause_and_line(text, line, cause):
    error = parse_policy(text).error
    assert cause in error
    assert f"at line {line}" in error


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "no [tools] table"), (b"\0\1\2\3\4", "binary"), ("max_steps = " + "9" * 5_000, "digits")],
    ids=["empty", "binary", "endless number"],
)
def test_unusable_file_allows_nothing(root, content, cause):
    loaded = load_policy(put(root, {"policy.toml": content}) / "policy.toml")
    assert cause in loaded.error
    assert not loaded.policy.allows_tool("wait")


def test_missing_file_is_an_error(root):
    assert "No such file" in load_policy(root / "policy.toml").error


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_file_saved_on_windows_is_read(root, encoding):
    put(root, {"policy.toml": '[tools]\r\n[paths]\r\ndeny = ["privé/"]\r\n'.encode(encoding)})
    assert load_policy(root / "policy.toml").policy.paths.deny == ["privé/"]


def test_changed_file_is_read_again(root):
    for limit in (3, 4):
        put(root, {"policy.toml": f"max_steps = {limit}\n[tools]"})
        assert load_policy(root / "policy.toml").policy.max_steps == limit
