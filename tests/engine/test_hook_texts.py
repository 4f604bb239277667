"""The texts that the hook reads: a project's settings, and a plan."""

import json

import pytest

from agentui.client.errors import AgentuiError
from agentui.hook.installing import uninstall
from agentui.hook.outputs import cut_text
from agentui.hook.proposals import proposed_commands, proposed_paths
from agentui.hook.settings_file import SettingsFile

OURS = {"Stop": [{"hooks": [{"type": "command", "command": "agentui hook --wait 60"}]}]}


@pytest.fixture
def file(tmp_path):
    (tmp_path / ".claude").mkdir()
    return tmp_path / ".claude/settings.json"


@pytest.mark.parametrize(
    "text",
    [
        "{}\n",
        '{"model":"a}","env":{"hooks":1.50}}',
        '{\n    "permissions": { "allow": ["Bash(ls)", "Read"] },\n\n    "name": "é \\u00e9"\n}\n',
        '\ufeff{\r\n\t"a" : [1,\r\n 2]\r\n}',
    ],
)
def test_adding_and_removing_hooks_leaves_every_other_byte(file, text):
    file.write_bytes(text.encode())
    SettingsFile(file).save_hooks(OURS)
    assert json.loads(file.read_bytes()) == json.loads(text.encode()) | {"hooks": OURS}
    assert (b"\r\n" in file.read_bytes()) == ("\r\n" in text)
    uninstall(file.parents[1])
    assert file.read_bytes() == text.encode()


def test_other_hooks_stay_and_so_do_a_link_and_its_mode(file, tmp_path):
    theirs = {"type": "command", "command": "notify agentui hooked"}
    hooks = {"Stop": [{"hooks": [*OURS["Stop"][0]["hooks"], theirs]}], "Notification": []}
    (real := tmp_path / "real.json").write_text(json.dumps({"hooks": hooks, "a": 1}))
    real.chmod(0o640)
    file.symlink_to(real)
    uninstall(tmp_path)
    assert json.loads(real.read_text()) == {"hooks": {"Stop": [{"hooks": [theirs]}], "Notification": []}, "a": 1}
    assert (file.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b'{\n"a": 1,\n}', "not JSON at line [23]"),
        (b"[]", "must hold an object"),
        (b'{"hooks": {"Stop": "a"}}', "another form"),
        (b'{"hooks": {}, "hooks": {}}', "`hooks` twice"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_settings_that_cannot_be_read_are_refused_with_the_cause(file, data, fault):
    file.write_bytes(data)
    with pytest.raises(AgentuiError, match=fault):
        SettingsFile(file)


PLAN = """# Add a discount

1. In `src/cart.py:12`, call `os.path` and `total()`. Do not change `src/tax.py`.
2. Update README.md, and add `tests/test_cart.py`, `NOTES.md` and src/rules.py.
3. Look at `.env`, `../other/a.py`, `/etc/a.conf`, `src/`, `src/*.py` and/or `test`.
4. Run `make`, then `ls -l src`, `cat a | wc` and `rm *.tmp`.

```sh
$ pytest -q -k "a or b"  # quick
ruff check && ruff format
```

```python
ls = 1
```

Never run:
- `rm -r src`

## Out of scope
- `src/legacy.py`
"""


def test_only_what_a_plan_plainly_asks_for_is_proposed(tmp_path):
    (tmp_path / "src").mkdir()
    for name in ("src/cart.py", "src/tax.py", "src/legacy.py", "README.md", ".env"):
        (tmp_path / name).touch()
    paths = ["src/cart.py", "tests/test_cart.py", "NOTES.md", "README.md", "src/rules.py"]
    assert proposed_paths(PLAN, tmp_path) == paths
    assert proposed_commands(PLAN, tmp_path) == ["make", "ls -l src", 'pytest -q -k "a or b"']
    assert proposed_paths(f"Edit `{'a' * 5000}.py` and `{'b' * 5000}/a.py`", tmp_path) == []


def test_a_long_text_is_never_cut_inside_a_word():
    assert cut_text("one two secret three four five six", 20) == "one two \n[the hook left out 22 characters]\n six"
