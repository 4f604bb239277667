import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.engine.policy.file import DEFAULT_TEXT, load_policy, parse_policy
from runs.engine.policy.patterns import Patterns
from runs.engine.policy.suggestions import AllowList, exact_suggestion, folder_suggestion
from runs.engine.toolkit import policy_editing
from runs.engine.toolkit.policy_editing import CannotEdit, add_to_policy
from tests.engine.helpers import seeded

DEFAULTS = parse_policy("[tools]").policy


@pytest.fixture
def path(tmp_path):
    (tmp_path / "policy.toml").write_text(DEFAULT_TEXT)
    return tmp_path / "policy.toml"


def add(path, name="é.md", to=AllowList.WRITE):
    seen = load_policy(path)
    add_to_policy(path, seen, exact_suggestion(to, [name], seen.policy))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_only_the_one_line_changes(path, encoding, end):
    path.write_bytes(DEFAULT_TEXT.replace("\n", end).encode(encoding))
    path.chmod(0o640)
    link = path.with_name("link.toml")
    link.symlink_to(path)
    add(link)
    expected = DEFAULT_TEXT.replace('write = ["reports/**"]', 'write = ["reports/**", "/é.md"]')
    assert path.read_bytes() == expected.replace("\n", end).encode(encoding)
    assert (path.stat().st_mode & 0o777, link.is_symlink()) == (0o640, True)


def test_a_list_of_many_lines_keeps_its_comments(path):
    path.write_text('[tools]\n[paths]\nwrite = [\n  "a/**",  # for the team\n  # "b/**",\n]  # the end\n')
    add(path)
    assert path.read_text().endswith('[\n  "a/**",  # for the team\n  # "b/**",\n  "/é.md"\n]  # the end\n')


@pytest.mark.parametrize(
    "text",
    [
        "[tools]",
        '[paths]\nread = ["**"]\n\n# about tools\n[tools]\n[[rules]]\nname = "r"\nrequire = {}\n',
        'paths.read = ["**"]\ntools.deny = []\n',
        'paths = { read = ["**"] }\ntools = {}\n',
        '[tools.path_args]\n"git.*" = []\n[network]\n[tools]\n',
    ],
)
def test_a_key_that_was_left_out_keeps_its_defaults(path, text):
    path.write_text(text)
    add(path)
    add(path, "a[1].*", AllowList.TOOLS)
    policy = load_policy(path).policy
    assert (policy.paths.write, policy.paths.deny) == (["reports/**", "/é.md"], DEFAULTS.paths.deny)
    assert policy.tools.allow == [*DEFAULTS.tools.allow, "a[[]1].[*]"]


def test_a_read_only_file_is_left_alone(path):
    path.chmod(0o444)
    with pytest.raises(CannotEdit, match="is read-only"):
        add(path)
    assert path.read_text() == DEFAULT_TEXT


def test_an_edit_at_the_last_moment_is_not_lost(path, monkeypatch):
    replace_entry = policy_editing.replace_entry
    monkeypatch.setattr(
        policy_editing,
        "replace_entry",
        lambda *args, **more: (path.write_text("[tools]"), replace_entry(*args, **more)),
    )
    with pytest.raises(CannotEdit, match="changed by someone else"):
        add(path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("[tools]", [path])


def test_folders_are_the_deepest_that_hold_the_files_and_never_the_workspace():
    paths = ["src/app/a.py", "src/app/x/b.py", "src-old/c.py", "[t]/d.py", "README.md"]
    entries = folder_suggestion(AllowList.WRITE, paths, DEFAULTS).entries
    assert entries == (r"/\[t\]/**", "/src/app/**", "/src-old/**", "/README.md")
    assert folder_suggestion(AllowList.WRITE, ["README.md"], DEFAULTS) is None


def test_no_folder_undoes_an_exception_and_no_host_is_a_pattern():
    policy = parse_policy('[tools]\n[paths]\nwrite = ["*.py", "!src/billing/**"]').policy
    assert folder_suggestion(AllowList.WRITE, ["src/a.md"], policy) is None
    assert [exact_suggestion(AllowList.HOSTS, [host], policy) for host in ("*", "*.example.com")] == [None, None]


@seeded
@given(*[st.text('a*?[]{},!# "\t', min_size=1, max_size=4)] * 2)
def test_a_path_is_never_read_as_a_pattern(name, other):
    suggestion = exact_suggestion(AllowList.WRITE, [name], DEFAULTS)
    assert suggestion or name.endswith("\t")
    if suggestion:
        allowed = Patterns(parse_policy(f"[tools]\n{suggestion.line}").policy.paths.write)
        assert (bool(allowed.match(name)), bool(allowed.match(other))) == (True, other == name)
