"""Patterns for commands and paths, and what counts as a simple command."""

import os
import random
import shlex
import shutil
import subprocess

import pytest

from runs.engine.grants.commands import CommandPattern
from runs.engine.grants.paths import PathPattern
from runs.engine.grants.shell import NotSimple, simple_command
from runs.engine.policy.file import parse_policy
from runs.engine.toolkit.paths import PathRules

NOT_SIMPLE = {
    "joins several": ["make test; true", "make test && true", "make test || true", "make test;"],
    "pipe": ["make test | cat", "make test |& cat"],
    "background": ["make test &", "make test & true"],
    "several lines": ["make test\ntrue", "make test\n", "make test \\\n x", "make test <<E\nx\nE", "make test 'a\nb'"],
    "substitution": ["make test $(true)", "make test `true`", 'make test "$(true)"', "make test <(true)", "$(true) x"],
    "expansion": ["make test $A", "make test ${A:-b}", 'make test "$A"', "make test $((1))", 'make test "a$"'],
    "outside quotes": [f"make test {word}" for word in ("*", "a?", "[ab]", "{a,b}", "~", "~/a", "a=~", "=ls", "a#b")],
    "redirection": ["make test > a", "make test 2>&1", "make test <a", ">a make test", "make test <<< a"],
    "variable": ["A=1 make test", "A=1", "export A=1"],
    "comment": ["make test # a", "# make test"],
    "backslash": ["make te\\st", "make test \\; a", 'make test "a\\"b"', "make test \\ a", "make test\\ "],
    "invisible": [f"make{odd}test" for odd in "\t\r\x0b\x0c\0\x1b\xa0\u2003\u200b\u2028\u202e\ud800"],
    "cannot be read": ["make test 'a", 'make test "a', "make test )", "make test |"],
    "more of the shell": ["(make test)", "{ make test; }", "! make test", "make test $'a'", "make test {1..3}"],
    "begin with a program": ["time make test", "coproc make test", "%1", "'' make"],
    "empty": ["", "  "],
    "longer than": ["make test " + "a" * 10_000],
}


@pytest.mark.parametrize("reason", NOT_SIMPLE)
def test_compound_and_disguised_commands_are_not_simple(reason):
    for command in NOT_SIMPLE[reason]:
        with pytest.raises(NotSimple, match=reason):
            simple_command(command)


@pytest.mark.parametrize(
    "command",
    [
        " make  test ",
        "git commit -m 'a; b | $(c) \\ *' --author=\"A <a@b.example>\"",
        "'ma'ke \"te\"st ''",
        "git diff HEAD~1 HEAD^ -- src/a.py",
        "pytest -n 2 tests/a.py::test_b -k 'not slow' --tb=short",
        "./run.sh 10% a+b naïve/日本語.txt",
    ],
)
def test_a_simple_command_is_read_as_its_words(command):
    assert simple_command(command) == shlex.split(command)


PLAIN = ["a", "b1", "-x", "--k=v", "7", "é", "/", ".", "=", ":", "@", "%", "+", ",", "^", " ", " ", " ", " ", "note"]
SIGNS = [*"'\"\\;&|<>()$`*?[]{}#!~\t\n\xa0", "$A", "$(note)", "`note`", "{a,b}", "&&", "$'\\x41'", "2>", "<<", "A=1"]


def _command(rng):
    def piece():
        if rng.random() < 0.2:
            quote = rng.choice("'\"")
            return quote + "".join(rng.choices(PLAIN + SIGNS, k=rng.randrange(4))) + quote
        return rng.choice(SIGNS if rng.random() < 0.2 else PLAIN)

    return "note" + rng.choice(["", " ", " ", " "]) + "".join(piece() for _ in range(rng.randrange(1, 7)))


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_runs_whatever_passes_as_one_command_with_just_those_words(tmp_path):
    rng, passed, pattern = random.Random(16), {}, CommandPattern.of("note *")
    commands = {_command(rng) for _ in range(int(os.environ.get("SHELL_EXAMPLES", "6000")))}
    for command in sorted(commands):
        try:
            words = simple_command(command)
        except NotSimple:
            continue
        if pattern.fits(words):
            passed[command] = words
    assert len(commands) / 5 < len(passed) < len(commands) * 4 / 5

    # `note` only prints its arguments, and with no PATH there is no other program. The files are there for globs.
    for name in ("a", "b1"):
        (tmp_path / name).touch()
    script = (
        """note() { printf '%s\\0' note "$@"; }; while IFS= read -rd '' line; do eval "$line"; printf '\\1'; done"""
    )
    ran = subprocess.run(
        [shutil.which("bash"), "--noprofile", "--norc", "-c", script],
        input="".join(f"{command}\0" for command in passed).encode(),
        env={"PATH": str(tmp_path / "none"), "HOME": str(tmp_path), "A": "expanded", "LC_ALL": "C.UTF-8"},
        cwd=tmp_path,
        capture_output=True,
        check=True,
    )
    seen = [each.split("\0")[:-1] for each in ran.stdout.decode().split("\1")[:-1]]
    assert dict(zip(passed, seen, strict=True)) == passed
    assert (ran.stderr, sorted(each.name for each in tmp_path.iterdir())) == (b"", ["a", "b1"])


@pytest.mark.parametrize(
    ("pattern", "fitting", "others"),
    [
        ("make test", ["make test", "'make'  \"test\""], ["make", "make test x", "make tests", "./make test"]),
        ("git log *", ["git log", "git log -3 --stat"], ["git logs", "git -c a=b log", "'git log'"]),
        ("cat docs/*", ["cat docs/a/b.md", "cat docs/a..b"], ["cat docs/../a", "cat docs/..", "cat docs/a docs/b"]),
        ("wc *.md", ["wc a.md", "wc 'a b.md'"], ["wc --files0-from=a.md", "wc /a.md", "wc ../a.md"]),
        ("git -C * status", ["git -C a status"], ["git -C a b status", "git -C -c status"]),
        ("grep '*' '[a]'*", ["grep '*' '[a]b'"], ["grep x '[a]b'", "grep '*' ab"]),
    ],
)
def test_what_a_command_pattern_covers(pattern, fitting, others):
    assert [each for each in fitting + others if CommandPattern.of(pattern).fits(simple_command(each))] == fitting


@pytest.mark.parametrize(("pattern", "reason"), [("*", "program open"), ("py* a", "program open"), ("a | b", "pipe")])
def test_a_command_pattern_that_cannot_be_used_says_why(pattern, reason):
    with pytest.raises(ValueError, match=reason):
        CommandPattern.of(pattern)


def test_a_pattern_that_amounts_to_any_command_has_a_warning():
    wide = [
        *("bash *", "python *", "env *", "/usr/bin/python3.12 -c *", "sh -o posix *", "sudo -u bob *", "git *"),
        *("env A=1 bash *", "timeout 5 *", "uv run *", "uv run python *", "find . *", "make test *", "npx *"),
        *("python -m timeit *", "python -m pip *", "bash scripts/*", "docker run *", "xargs *", "printf *"),
    ]
    narrow = [
        *("bash build.sh", "python -m pytest *", "python3 manage.py test *", "env A=1 pytest *", "git status *"),
        *("uv run pytest *", "npm run test *", "make test", "pytest *", "timeout 5 ls *"),
    ]
    assert [each for each in wide + narrow if "any command" in CommandPattern.of(each).warning] == wide


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "work/src").mkdir(parents=True)
    (tmp_path / "work/src/up").symlink_to("..")
    (tmp_path / "work/src/out").symlink_to(tmp_path)
    (tmp_path / "work/into").symlink_to("src/a.py")
    return PathRules(tmp_path / "work", parse_policy().policy.paths)


@pytest.mark.parametrize(
    ("pattern", "fitting", "others"),
    [
        (
            "src/**",
            ["src/a.py", "./src//b/../a.py", "{root}/src/b/c.py"],
            ["src/../a", "src/../../work2/src/a", "src2/a", "b/src/a", "/src/a", "SRC/a", "src\\a", "src/.env"],
        ),
        ("src/", ["src/a", "src/b/c"], ["src/up/a", "src/out/a", "into", "b/src/a"]),
        ("README.md", ["README.md"], ["docs/README.md", "README.md.old"]),
        ("./docs/*.md", ["docs/a.md"], ["docs/a/b.md", "docs/a.py"]),
        ("**/*.md", ["a.md", "a/b.md"], ["../a.md", "~/a.md", "file:///a.md", " /a.md", "$HOME/a.md", "", "a\n.md"]),
        ("app/[id]/a?.tsx", ["app/[id]/a?.tsx"], ["app/i/ab.tsx"]),
        ("/srv/app/**", ["/srv/app/a", "/srv//app/./b"], ["/srv/app/../a", "/srv/app/link/../a", "srv/app/a"]),
        ("{root}/src/**", ["src/a", "{root}/src/a"], ["a", "{root}/src/out/a"]),
    ],
)
def test_what_a_path_pattern_covers(rules, pattern, fitting, others):
    made = PathPattern.of(pattern.format(root=rules.root))
    assert [each for each in fitting + others if made.fits(each.format(root=rules.root), rules)] == fitting


@pytest.mark.parametrize("pattern", ["", "../a", "a/../b", "~/a", "!a", "*.{js,ts}", "src\\a", "a\nb", "a" * 501])
def test_a_path_pattern_that_would_mislead_is_refused(pattern):
    with pytest.raises(ValueError, match="The pattern"):
        PathPattern.of(pattern)
