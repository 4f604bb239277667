"""Plans as people paste them from a chat, an editor or an issue."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runs.engine.plans.reader import read_plan
from runs.engine.plans.unreadable import PlanTooLarge, Unreadable
from tests.engine.helpers import seeded

PLANS = Path(__file__).parents[1] / "cases" / "plans"
STEP = '{"id": 1, "tool": "read_file", "args": {"path": "a.md"}}'


def pasted(name):
    return (PLANS / f"plan-{name}.md").read_bytes()


def goals(text):
    return [step.args["goal"] for step in read_plan(text).steps]


def left_out(text):
    return (read_plan(text).explanation or "").partition("\n\n")[2]


def test_the_numbered_list_is_the_plan_and_its_verification_is_shown_as_left_out():
    assert goals(pasted("numbered")) == [
        "Read src/config.py",
        "Rename ENDPOINT to API_URL everywhere",
        "Delete the old migration folder",
    ]
    rest = "# Plan: rename the setting\n\n## Verification\n\n- The tests pass\n- The app starts"
    assert left_out(pasted("numbered")) == rest


def test_a_chat_reply_keeps_the_code_in_its_step_and_shows_its_notes():
    steps = read_plan(pasted("chat")).steps
    assert [(step.description, step.depends_on) for step in steps] == [
        ("Read src/config.py", ()),
        ("Summarise the settings, such as", (1,)),
        ("Write the summary to reports/a.md", (2,)),
    ]
    assert steps[1].args == {
        "goal": 'Summarise the settings, such as\n\n```json\n{"timeout": 20}\n```',
        "notes": left_out(pasted("chat")),
    }
    assert "Notes:\n- Do not touch .env.local\n- Risk: the file may be missing" in left_out(pasted("chat"))


def test_a_hash_sign_does_not_cut_a_sentence():
    assert goals(pasted("hash")) == ["Read the config # twice", "Close issue #12 after the fix"]
    assert read_plan(pasted("hash")).explanation is None


def test_two_sections_with_lists_are_named_as_ambiguous():
    with pytest.raises(Unreadable, match=r"not clear .* “Reading” \(line 5\) or .* “Do not” \(line 10\).*“Steps”"):
        read_plan(pasted("sections"))
    followed_advice = pasted("sections").replace(b"Reading", b"Steps")
    assert goals(followed_advice) == ["Read a.py", "Read b.py"]
    assert left_out(followed_advice) == "## Do not\n\n- Delete the migrations"


TWO_STEPS = {
    "numbers": "1. Read it\n2. Sum up",
    "brackets": "1) Read it\n2) Sum up",
    "all ones": "1. Read it\n1. Sum up",
    "no space": "1.Read it\n2.Sum up",
    "no-break spaces": "1.\xa0Read it\n2.\xa0Sum up",
    "stars": "* Read it\n* Sum up",
    "mixed bullets": "* Read it\n- Sum up",
    "bullets of a word processor": "•\tRead it\r\n•\tSum up\r\n",
    "checklist": "- [ ] Read it\n- [ ] Sum up",
    "checklist of a terminal": "☐ Read it\n☐ Sum up",
    "indented": "    1. Read it\n    2. Sum up",
    "wrapped": "- Read\n  it\n- Sum\n  up",
    "numbered headings": "### 1. Read it\n\n### 2. Sum up",
    "headings with a word": "## Step 1: Read it\n## Step 2 — Sum up",
    "headings under steps": "## Steps\n### Read it\n### Sum up",
    "lines with a word": "Step 1: Read it\nStep 2: Sum up",
    "bold numbers": "**Step 1:** Read it\n\n**Step 2:** Sum up",
    "label in lower case": "steps:\n1. Read it\n2. Sum up",
    "fenced": "```markdown\n## Steps\n1. Read it\n2. Sum up\n```",
    "quoted yaml": "---\n- \"Read it\"\n- 'Sum up'\n...\n",
    "yaml blocks": "- >-\n  Read\n  it\n- Sum up",
    "fenced yaml": "```yaml\n- Read it\n- Sum up\n```",
    "json": '["Read it", "Sum up"]',
    "json called plan": '{"plan": ["Read it", "Sum up"]}',
    "yaml called plan": "plan:\n  - Read it\n  - Sum up",
}


@pytest.mark.parametrize("form", TWO_STEPS)
def test_every_way_to_write_a_list_gives_the_same_plan(form):
    assert read_plan(TWO_STEPS[form]).data() == read_plan(["Read it", "Sum up"]).data()


WITH_MORE = {
    "notes with no empty line": ("- Delete it", "Steps:\n- Read it\n- Sum up\nDo not:\n- Delete it"),
    "numbered checks": ("1. It works", "1. Read it\n2. Sum up\n\n**Test plan**\n1. It works"),
    "notes that go on counting": ("3. Delete it", "1. Read it\n2. Sum up\n\n## Out of scope\n3. Delete it"),
    "numbered notes first": ("1. It is slow", "## Context\n1. It is slow\n## Plan\n- Read it\n- Sum up"),
    "numbered sections": ("Slow", "## 1. Context\nSlow\n## 2. Steps\n- Read it\n- Sum up\n## 3. Risks\n- None"),
    "phases that go on counting": ("## Later", "## First\n1. Read it\n## Later\n2. Sum up"),
    "ticked": ("- [x] Clone it", "- [x] Clone it\n- [ ] Read it\n- [ ] Sum up"),
    "struck out": ("~~Delete it~~", "1. Read it\n2. ~~Delete it~~\n3. Sum up"),
    "a title that forbids": ("never send", "# Plan: never send twice\n- Read it\n- Sum up"),
    "a title with a negation": ("not load", "# Fix the page that does not load\n- Read it\n- Sum up"),
    "a fenced plan and notes": ("- Be quick", "```md\n1. Read it\n2. Sum up\n```\nNotes:\n- Be quick"),
    "fenced json and notes": ("- Be quick", '```json\n["Read it", "Sum up"]\n```\nNotes:\n- Be quick'),
    "an example": ('{"a": ...}', '1. Read it\n2. Sum up\n\nIt looks like\n\n```json\n{"a": ...}\n```'),
}


@pytest.mark.parametrize("form", WITH_MORE)
def test_what_is_no_step_is_left_out_and_shown(form):
    shown, text = WITH_MORE[form]
    assert goals(text) == ["Read it", "Sum up"]
    assert shown in left_out(text)


@pytest.mark.parametrize("indent", ["", "  ", "   ", "    "])
@pytest.mark.parametrize(
    "details", ["- a.py\n- b.py", "```yaml\nsteps:\n- uses: checkout\n```", '```\n[{"id": 1}]\n```']
)
def test_details_stay_with_their_step_however_they_are_indented(indent, details):
    indented = "".join(f"{indent}{line}\n" for line in details.splitlines())
    text = f"1. Read these\n{indented}2. Sum up these\n{indented}"
    assert goals(text) == [f"Read these\n\n{details}", f"Sum up these\n\n{details}"]


def test_a_note_between_two_steps_does_not_end_the_list():
    assert goals("1. Read it\n\nNote:\nIt is long.\n\n2. Sum up") == ["Read it\n\nNote:\nIt is long.", "Sum up"]


def test_a_coding_agents_plan_has_a_step_for_each_numbered_heading():
    plan = read_plan(pasted("headings"))
    assert [step.description for step in plan.steps] == ["Add the setting to `src/__init__.py`", "Retry in the client"]
    assert plan.steps[0].args["goal"].endswith('```python\n# 1. the default\nDEFAULTS = {"steps": [first]}\n```')
    assert "#### Edge cases\n\n1. A time-out\n2. A refusal" in plan.steps[1].args["goal"]
    assert all(part in plan.explanation for part in ("It gives up at once", "- src/llm.py", "2. Start the app"))


@pytest.mark.parametrize("sentence", ["Read __init__.py, *.py and *.md", "Note: a <b> & c", 'Expect {"steps": []}'])
def test_a_sentence_keeps_every_character(sentence):
    assert goals(f"1. {sentence}\n2. Sum up") == goals(f"- {sentence}\n- Sum up") == [sentence, "Sum up"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("## Do not\n- Delete it", "“Do not” .* reads as notes"),
        ("Read it, then sum up.\n\n## Verification\n1. It works", "“Verification” .* reads as notes"),
        ("## Backend\n1. Read it\n## Frontend\n1. Sum up", "“Backend” .* or .* “Frontend”"),
        ("## Vorgehen\n- Lesen\n## Risiken\n1. Keine", "“Vorgehen” .* or .* “Risiken”"),
        ("## Steps\n- Read it\n\nAnd then\n\n- Sum up", r"line 2.* or .*line 6"),
        ("- Read it\nDo not touch these\n- migrations", "line 1 or .*“Do not touch these”"),
        ("- [x] Read it", "no step is left"),
        ('I will:\n1. Read it\n\n```json\n{"steps": [{"id": 1, "desc', "cut off at line 5"),
        ('I will:\n1. Read it\n\n[{"id": 1, "desc', "cut off at line 4"),
    ],
)
def test_a_text_whose_steps_would_be_a_guess_is_refused(text, cause):
    with pytest.raises(Unreadable, match=cause):
        read_plan(text)


@pytest.mark.parametrize(
    "text",
    [
        f'{{"plan": [{STEP}]}}',
        f'{{"plan": {{"steps": [{STEP}]}}}}',
        f'Here:\n```json\n{{"plan": [{STEP}]}}\n```',
        f"plan:\n- {STEP}",
        f'1. It reads a file\n2. It is this:\n   ```json\n   {{"steps": [{STEP}]}}\n   ```',
        f"## Steps\n1. It reads a file\n\n{json.dumps([json.loads(STEP)], indent=2)}",
        f'> ```json\n> {{"steps":\n> [{STEP}]}}\n> ```',
    ],
)
def test_steps_with_tools_are_the_plan_whatever_surrounds_them(text):
    assert read_plan(text).hash == read_plan(f'{{"steps": [{STEP}]}}').hash


def test_text_that_yaml_takes_for_a_comment_is_shown_as_left_out():
    plan = read_plan("explanation: Tidy up.\nsteps:\n- description: Close issue #12 today\n  tool: wait # briefly")
    assert plan.steps[0].description == "Close issue"
    assert plan.explanation.startswith("Tidy up.\nAt line 3, YAML takes `#12 today` for a comment")
    assert "briefly" not in plan.explanation


def test_a_list_nested_too_deeply_is_refused_and_not_cut():
    nested = "".join(f"{'  ' * level}- Read it\n" for level in range(40))
    with pytest.raises(PlanTooLarge, match="32 levels"):
        read_plan(f"{nested}- Sum up")


STARTS = ["", "", "- ", "  - ", "1. ", "2. ", "3. ", "   ", "## ", "### 1. ", "### 2. ", "- [x] ", "Step 2: ", "> "]
LINES = st.sampled_from([f"{start}WORD" for start in STARTS] + ["", "```", "---", "## Steps", "Notes:", "WORD:"])


@seeded
@given(st.lists(LINES, max_size=12))
def test_every_word_is_in_one_step_or_shown_as_left_out(lines):
    lines = [line.replace("WORD", f"Word{number}x") for number, line in enumerate(lines)]
    try:
        plan = read_plan("\n".join(lines))
    except Unreadable:
        return
    kept = " ".join([*(step.args.get("goal", "") for step in plan.steps), plan.explanation or ""])
    assert all(kept.count(f"Word{number}x") == 1 for number, line in enumerate(lines) if "Word" in line)
