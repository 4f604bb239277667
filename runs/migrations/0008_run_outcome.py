"""Adds outcomes, and works them out for the runs that have already succeeded."""

import json
import re
from contextlib import suppress
from typing import Any

from django.apps.registry import Apps
from django.db import migrations, models

from runs.engine.cuts import Cut, cut_in
from runs.engine.marks import is_cut
from runs.engine.plans.gaps import Ending, gaps_of
from runs.engine.plans.schema import Plan
from runs.engine.values import as_text

# The most characters of a nested call's result that version 0.1.0 gave to a model.
_GIVEN = {"agent": 20_000, "tree_search": 8_000}
# The planner of 0.1.0 was told to say in its explanation what it left out.
_ADMITS = re.compile(r"(?<!nothing is )(?<!nothing was )\b(left out|leaves? out|leaving out|omit(s|ted)?)\b", re.I)


def _nested_cut(apps: Apps, attempt: Any) -> Cut | None:
    events = apps.get_model("runs", "Event").objects.filter(chain__run=attempt.step.run_id, kind="tool.succeeded")
    for fields in map(json.loads, events.values_list("body", flat=True)):
        if fields["data"]["step"] != attempt.step.number:
            continue
        kept = apps.get_model("runs", "Content").objects.in_bulk(fields["content"].values())
        content = {name: json.loads(kept[each].body) for name, each in fields["content"].items() if each in kept}
        output = content.get("output")
        if is_cut(output) or cut_in(content["asked"]["tool"], output):
            return Cut.INPUT
        if len(as_text(output)) > _GIVEN[attempt.tool]:
            return Cut.UNREAD
    return None


def _cut_of(apps: Apps, attempt: Any) -> Cut | None:
    step = attempt.step
    if attempt.tool in _GIVEN and (cut := _nested_cut(apps, attempt)):
        return cut
    return Cut.TOO_LONG if step.output_is_cut else cut_in(attempt.tool, step.output and json.loads(step.output.body))


def find_cuts(apps: Apps, schema_editor: object) -> None:
    attempts = apps.get_model("runs", "Attempt").objects
    ended = attempts.filter(step__status="succeeded", step__attempt=models.F("pk")).select_related("step__output")
    for number in list(ended.values_list("pk", flat=True)):
        # A damaged record must not stop the upgrade. `agentui verify` reports it.
        with suppress(ValueError, LookupError, TypeError):
            if cut := _cut_of(apps, ended.get(pk=number)):
                attempts.filter(pk=number).update(cut=cut)


def _is_done(run: Any) -> bool:
    plan, endings = Plan.model_validate_json(run.version.source.body), {}
    for number, status, cut, side_effect in run.steps.values_list(
        "number", "status", "attempt__cut", "attempt__side_effect"
    ):
        endings[number] = Ending(status == "skipped", side_effect=bool(side_effect), cuts={Cut(cut)} if cut else set())
    return not (gaps_of(plan, endings, was_replanned=run.replans > 0) or _ADMITS.search(plan.explanation or ""))


def find_outcomes(apps: Apps, schema_editor: object) -> None:
    runs = apps.get_model("runs", "Run").objects.filter(status="succeeded").select_related("version__source")
    for number in list(runs.values_list("pk", flat=True)):
        with suppress(ValueError):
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
