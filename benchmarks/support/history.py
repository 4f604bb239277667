"""A long history, quickly: ten runs are really made, and then copied with new ids, times, words, hashes and signatures.

Django must be set up before this is imported.
"""

import json
import random
import secrets
from dataclasses import replace
from datetime import timedelta
from functools import cache

from django.conf import settings
from django.db import connection, transaction
from django.db.models import DateTimeField

from runs.actions.change import change
from runs.audit import keys, triggers
from runs.audit.ledger import SYSTEM, timestamp
from runs.audit.proof import content_hash, text_hash
from runs.audit.search import index, terms
from runs.engine.values import dumps
from runs.models import (
    AppliedChanges,
    Approval,
    Attempt,
    Call,
    Chain,
    Content,
    Event,
    EventKind,
    Run,
    Step,
    StoredFile,
    Version,
)
from runs.models.mentions import EventMentions, RunMentions
from tests.support.helpers import plan, step
from tests.support.inline import Member
from tests.support.messages import KEY, Messages

DAYS = 90
_MODELS = (Run, Chain, Content, Version, Approval, Step, Attempt, Call, AppliedChanges, StoredFile, Event)
_TICKET, _PROSE = "ticket-0", "some-prose"
_VOCABULARY = [f"word{number}" for number in range(30_000)]


def _searches(count):
    return [step(n, "search", query=f"^ENDPOINT|setting{n}", regex=True, context=0) for n in range(1, count + 1)]


def _report(count, path):
    summary = step(count + 1, "synthesize", *range(1, count + 1))
    return plan(*_searches(count), summary, step(count + 2, "write_file", path=path, content=f"${{steps.{count + 1}}}"))


def _make_originals(messages):
    """Six reports, one with an override and one stopped at its write; a replan; a rejection; a cancellation; a wait."""
    requester, operator, admin = (Member(role, role) for role in ("requester", "operator", "admin"))
    for number, count in enumerate((18, 24, 30, 36, 42, 28)):
        path, override = ("notes.md", {"override": "Agreed"}) if number == 5 else (f"reports/r{number}.md", {})
        messages.will(f"The endpoint is set in src/config.py. {_PROSE}")
        run = requester.submit(_report(count, path), f"Report on the endpoint for {_TICKET}")
        (admin if override else operator).approve(run, comment=f"Checked {_TICKET}", **override)
        decision, outcome = ("reject", "rejected") if number == 2 else ("confirm", "succeeded")
        assert operator.decide(run, count + 2, decision)["status"] == outcome
    failing = step(21, "read_file", 20, path="README.md") | {"expect": {"contains": "RETRY_LIMIT"}}
    messages.will(plan(step(22, "read_file", path="src/config.py"), explanation="The limit is in the config."))
    run = operator.submit(plan(*_searches(20), failing), f"Check the retry limit for {_TICKET}")
    operator.approve(run)
    assert admin.approve(run)["status"] == "succeeded"
    secret = plan(*_searches(5), step(6, "read_file", path=".env.local"))
    operator.act(requester.submit(secret, f"Compare the settings for {_TICKET}"), "reject", version=1)
    requester.act(requester.submit(plan(*_searches(3)), f"Find the settings for {_TICKET}"), "cancel")
    requester.submit(_report(10, "reports/open.md"), f"Sum up the settings for {_TICKET}")


def _take_originals():
    """Out of the database, so that ids rise with time as they do in use."""
    of_runs = {Chain: {"run__isnull": False}} | {m: {"chain__run__isnull": False} for m in (Content, Event)}
    rows = {model: list(model.objects.filter(**of_runs.get(model, {})).order_by("pk").values()) for model in _MODELS}
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("DROP TRIGGER event_no_delete")
        for model, taken in rows.items():
            key = model._meta.pk.column
            cursor.executemany(f"DELETE FROM {model._meta.db_table} WHERE {key} = %s", [[row[key]] for row in taken])
    triggers.install()
    return rows


@cache
def _keys_and_times(model):
    """A key comes with the model that it names. Reviews keep their time of expiry, so that they go on waiting."""
    fields = model._meta.concrete_fields
    targets = [(field.attname, model if field.primary_key else field.related_model) for field in fields]
    times = [(field.name, None) for field in fields if isinstance(field, DateTimeField) and field.name != "expires_at"]
    return [(name, target) for name, target in targets if target in _MODELS] + times


class _Copy:
    def __init__(self, originals, number, age):
        self._originals, self._number, self._age = originals, number, age
        self._strides = {model: rows[-1].get("id", 0) for model, rows in originals.items()}
        self._digests, self._heads = {}, {}
        self._words = {_TICKET: f"ticket-{number}", _PROSE: " ".join(random.Random(number).choices(_VOCABULARY, k=100))}

    def rows(self):
        # Content before what names it, and events before the heads of their chains.
        order = [Content, *(model for model in _MODELS if model not in (Content, Chain)), Chain]
        return {model: [self._row(model, row) for row in self._originals[model]] for model in order}

    def mentions(self, model, originals):
        """Its rows of the search index, with the terms of its own words added."""
        key, of = ("event_id", Event) if model is EventMentions else ("run_id", Run)
        added = [(terms.words(original), " " + " ".join(terms.words(own))) for original, own in self._words.items()]
        for row in originals:
            found = row["terms"] + "".join(own for marks, own in added if all(mark in row["terms"] for mark in marks))
            yield row | {key: self._key(of, row[key]), "chain_id": self._key(Chain, row["chain_id"]), "terms": found}

    def _key(self, model, key):
        if model is Chain:
            return f"run-{self._key(Run, int(key.removeprefix('run-')))}"
        return self._digests.get(key) if model is Content else key + self._number * self._strides[model]

    def _row(self, model, original):
        row = dict(original)
        for name, target in _keys_and_times(model):
            if (value := row[name]) is not None:
                row[name] = self._key(target, value) if target else str((value - self._age).replace(tzinfo=None))
        if model is Content:
            self._reword(row, original["digest"])
        elif model is Event:
            self._relink(row, original["at"] - self._age)
        elif model is Chain:
            row["hash"], row["signature"] = self._heads[row["name"]]
        return row

    def _reword(self, row, digest):
        row["salt"] = secrets.token_hex(16)
        for original, own in self._words.items():
            row["body"] = row["body"].replace(original, own)
        row["digest"] = self._digests[digest] = content_hash(row["salt"], row["body"])

    def _relink(self, row, at):
        chain, fields = row["chain_id"], json.loads(row["body"])
        content = {name: self._digests[digest] for name, digest in fields["content"].items()}
        previous, _ = self._heads.get(chain, ("", ""))
        row["body"] = dumps(fields | {"chain": chain, "previous": previous, "at": timestamp(at), "content": content})
        row["hash"] = text_hash(row["body"])
        row["signature"] = row["signature"] and keys.sign(keys.head_message(chain, row["seq"], row["hash"]))
        self._heads[chain] = row["hash"], row["signature"]


def _for_database(value):
    return dumps(value) if isinstance(value, list | dict) else value


def _insert(cursor, model, rows):
    names, marks = ", ".join(f'"{name}"' for name in rows[0]), ", ".join(["%s"] * len(rows[0]))
    insert = f"INSERT INTO {model._meta.db_table} ({names}) VALUES ({marks})"
    cursor.executemany(insert, [[*map(_for_database, row.values())] for row in rows])


def _take_mentions():
    index.catch_up()
    return {
        model: list(model.objects.filter(chain__run__isnull=False).values()) for model in (EventMentions, RunMentions)
    }


def build(runs, *, with_index=False):
    """Every chain verifies. `with_index` copies the search index too, which is far quicker than making it."""
    settings.AGENTUI.policy.write_text("max_steps = 100\n[tools]\n")
    messages, offline = Messages(), settings.AGENTUI
    settings.AGENTUI = replace(offline, api_key=KEY, base_url=messages.url)
    try:
        _make_originals(messages)
    finally:
        messages.close()
        settings.AGENTUI = offline
    mentions = _take_mentions() if with_index else {}
    originals = _take_originals()
    copies = runs // len(originals[Run])
    # Rows name others that are still to come, which is slow to check in bulk.
    with connection.constraint_checks_disabled(), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("PRAGMA cache_size = -400000")
        for number in range(copies):
            copy = _Copy(originals, number, timedelta(days=DAYS) * (1 - (number + 1) / copies))
            for model, rows in copy.rows().items():
                _insert(cursor, model, rows)
            for model, rows in mentions.items():
                _insert(cursor, model, list(copy.mentions(model, rows)))


def lengthen(run, events):
    """Each added event has 4 kB of content."""
    with change(run, SYSTEM) as c:
        for _ in range(events):
            c.record(EventKind.STEP_COMMENTED, {"step": 1}, comment="A long comment. " * 250)
