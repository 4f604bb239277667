"""Adds outcomes, and works them out for the runs that have already succeeded.

It has its own copy of the rules, as they fit the records of that time, so that later changes cannot break it.
"""

import json
import re
from contextlib import suppress
from typing import Any

from django.apps.registry import Apps
from django.db import migrations, models

# The most characters of a nested call's result that version 0.1.0 gave to a model.
_GIVEN = {"agent": 20_000, "tree_search": 8_000}
# The planner of 0.1.0 was told to say in its explanation what it left out.
_ADMITS = re.compile(r"(?<!nothing is )(?<!nothing was )\b(left out|leaves? out|leaving out|omit(s|ted)?)\b", re.I)
_NO_END = "\n[cut: the output was longer than 1 MB]"
_NO_MIDDLE = re.compile(r"\n\[cut: \d+ more characters\]\n")
_NOT_KEPT = re.compile(r"\[(?:image|audio|resource) content, which is not kept\]")
_CUTS_OF_OUTPUT = ("too_long", "no_middle", "incomplete", "not_text")
_TAKE_INPUTS = ("synthesize", "agent", "tree_search")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _cut_in(tool: str, output: Any) -> str:
    match tool, output:
        case _, {"truncated": True}:
            return "incomplete"
        case "run_command", {"output": str(text)} if len(text) > 1_000_000 // 7 and _NO_MIDDLE.search(text):
            return "no_middle"
        case "replace_in_files", {"skipped": [_, *_]}:
            return "files_skipped"
        case "revert", {"left_out": [_, *_]}:
            return "files_kept"
    return "not_text" if "." in tool and _NOT_KEPT.search(_text(output)) else ""


def _events(apps: Apps, step: Any, kind: str, preview: int | None) -> list[Any]:
    events = apps.get_model("runs", "Event").objects.filter(chain__run=step.run_id or step.preview.run_id, kind=kind)
    read = map(json.loads, events.order_by("seq").values_list("body", flat=True))
    return [each for each in read if (each["data"].get("step"), each["data"].get("preview")) == (step.number, preview)]


def _nested_cut(apps: Apps, attempt: Any) -> str:
    step = attempt.step
    preview = step.preview.number if step.preview else None
    for fields in () if preview else _events(apps, step, "step.succeeded", None):
        preview = fields["data"].get("from_preview")  # if the step was taken from a preview, its calls were made there
    for fields in _events(apps, step, "tool.succeeded", preview):
        named = fields["content"] | fields.get("restricted", {})
        kept = apps.get_model("runs", "Content").objects.in_bulk(named.values())
        content = {name: json.loads(kept[each].body) for name, each in named.items() if each in kept}
        output = content.get("output")
        if _text(output).endswith(_NO_END) or _cut_in(content["asked"]["tool"], output):
            return "input"
        if len(_text(output)) > _GIVEN[attempt.tool]:
            return "unread"
    return ""


def _cut_of(apps: Apps, attempt: Any) -> str:
    step = attempt.step
    if attempt.tool in _GIVEN and (cut := _nested_cut(apps, attempt)):
        return cut
    return "too_long" if step.output_is_cut else _cut_in(attempt.tool, step.output and json.loads(step.output.body))


def find_cuts(apps: Apps, schema_editor: object) -> None:
    attempts = apps.get_model("runs", "Attempt").objects
    ended = attempts.filter(step__status="succeeded", step__attempt=models.F("pk")).select_related("step__output")
    for number in list(ended.values_list("pk", flat=True)):
        # A damaged record must not stop the upgrade. `agentui verify` reports it.
        with suppress(ValueError, LookupError, TypeError):
            if cut := _cut_of(apps, ended.get(pk=number)):
                attempts.filter(pk=number).update(cut=cut)


def _uses(step: Any, number: int) -> bool:
    refers = re.search(rf"(?<!\$)\$\{{steps\.{number}[.\[}}]", _text(step["args"]))
    return number in step["depends_on"] and (step["tool"] in _TAKE_INPUTS or refers is not None)


def _is_done(run: Any) -> bool:
    plan = json.loads(run.version.source.body)
    steps = {step["id"]: step for step in plan["steps"]}
    rows = run.steps.filter(number__in=steps).values_list("number", "status", "attempt__cut", "attempt__side_effect")
    reads = [number for number, _, _, side_effect in rows if not side_effect]
    needed = {plan.get("result", max(reads or steps, default=None)), *(() if run.replans else reads)}
    for number, status, cut, _ in rows:
        does_harm = cut and (cut not in _CUTS_OF_OUTPUT or number in needed)
        if status == "skipped" or does_harm or (cut and any(_uses(step, number) for step in steps.values())):
            return False
    return not _ADMITS.search(plan.get("explanation", ""))


def find_outcomes(apps: Apps, schema_editor: object) -> None:
    runs = apps.get_model("runs", "Run").objects.filter(status="succeeded").select_related("version__source")
    for number in list(runs.values_list("pk", flat=True)):
        with suppress(ValueError, LookupError, TypeError):
            runs.filter(pk=number).update(outcome="done" if _is_done(runs.get(pk=number)) else "partly_done")


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0007_previews"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="outcome",
            field=models.CharField(
                blank=True,
                choices=[("done", "Done"), ("partly_done", "Partly done"), ("declined", "Declined")],
                default="",
                max_length=16,
            ),
        ),
        migrations.AddField(
            model_name="attempt",
            name="cut",
            field=models.CharField(blank=True, default="", max_length=16),
        ),
        migrations.RunPython(find_cuts, migrations.RunPython.noop),
        migrations.RunPython(find_outcomes, migrations.RunPython.noop),
    ]
