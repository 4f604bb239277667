"""`verify` on the database and on exports: the same tampering gets the same answer from both."""

import json

import pytest
from django.core.management import CommandError
from django.db import connection, transaction

from runs.audit import keys
from runs.audit.proof import text_hash
from runs.models import Chain, Content, Event, Run
from tests.support import other_verifier
from tests.support.helpers import plan, step
from tests.support.record import exported, printed, saved, verify

READ = plan(step(1, "read_file", path="README.md"))
TASK = 'Résumé 日本語 😀 \u2028\x85\0 "a"\r\n,"value":{},"event":'


@pytest.fixture
def run(operator):
    """Submitted, proposed | approved, started | step started | step succeeded, run succeeded."""
    run = operator.submit(READ, task=TASK)
    operator.approve(run)
    return run


def events():
    return Event.objects.filter(chain__run__isnull=False)


def content(seq, name):
    return Content.objects.filter(pk=events().get(seq=seq).fields["content"][name])


def roll_back(seq):
    events().filter(seq__gt=seq).delete()
    Chain.objects.exclude(run=None).update(**events().values("seq", "hash", "signature").get(seq=seq))


def change_a_field():
    events().filter(seq=3).update(body=events().get(seq=3).body.replace('"version":1', '"version":2'))


def swap():
    for before, after in ((3, 99), (4, 3), (99, 4)):
        events().filter(seq=before).update(seq=after)


def rebuild_with_another_key():
    own, previous = keys.path().read_bytes(), ""
    use_key(keys.generate())
    for event in events().order_by("seq"):
        event.body = json.dumps(event.fields | {"previous": previous})
        event.hash = previous = text_hash(event.body)
        event.signature = keys.sign(keys.head_message(event.chain_id, event.seq, event.hash))
        event.save()
    Chain.objects.exclude(run=None).update(hash=event.hash, signature=event.signature)
    use_key(own)


def use_key(pem):
    keys.path().write_bytes(pem)
    keys._load.cache_clear()


def change_content_and_a_later_event():
    content(1, "task").update(body='"Another"')
    change_a_field()


def move_the_head_back():
    Chain.objects.exclude(run=None).update(**events().values("seq", "hash", "signature").get(seq=4))


TAMPERING = {
    "a changed field": (change_a_field, "event 3: it was changed"),
    "a removed event": (lambda: events().filter(seq=4).delete(), "event 4: it is missing"),
    "two swapped": (swap, "event 3: it does not follow"),
    "a cut tail": (lambda: events().filter(seq__gt=4).delete(), "event 5: it is missing"),
    "changed content": (lambda: content(6, "output").update(body='"x"'), "event 6: its output was changed"),
    "removed content": (lambda: content(3, "policy").delete(), "event 3: its policy was removed"),
    "a silent stand-in": (lambda: content(1, "task").update(body='"[content removed]"'), "event 1: its task was"),
    "another key": (rebuild_with_another_key, "event 1: it is not signed by the trusted key"),
    "two faults": (change_content_and_a_later_event, "event 1: its task was changed"),
    "a hidden tail": (move_the_head_back, "event 5: it lies beyond"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TAMPERING)
def test_the_first_bad_event_is_named_in_the_database_and_in_its_export(run, name):
    tamper, fault = TAMPERING[name]
    tamper()
    assert verify().names(f"run-{run}, {fault}")
    assert verify(exported(run)).names(f"run-{run}, {fault}")
    with pytest.raises(Exception):  # noqa: B017, PT011  (it has no error of its own)
        other_verifier.verify(printed("export", run), printed("key"))


def test_verify_names_the_key_and_counts_the_events(run):
    fingerprint = keys.fingerprint(keys.public_key())
    whole, one = verify(), verify(exported(run), "--key", saved("key.pem", printed("key")))
    assert (whole.status, one.status) == (0, 0)
    assert f"installation's key, {fingerprint}.\nVerified {Event.objects.count()} events in 2 chains" in whole.said
    assert f"key.pem, {fingerprint}.\nVerified 7 events of run-{run}" in one.said


def test_a_verifier_written_from_the_manual_agrees(run):
    assert other_verifier.verify(printed("export", run), printed("key")) == 7
    assert other_verifier.verify(printed("export", "system"), printed("key")) == Chain.objects.get(run=None).seq


def test_a_removed_system_chain_is_noticed(operator):
    Event.objects.all().delete()
    Chain.objects.all().delete()
    assert verify().names("system, event 1: it is missing")


def test_events_whose_run_and_head_were_removed_are_noticed(operator):
    run = operator.submit(READ)
    with transaction.atomic(), connection.cursor() as cursor:
        for table in ("runs_version", "runs_run", "runs_chain WHERE name != 'system'"):
            cursor.execute(f"DELETE FROM {table}")
        verdict = verify()
        transaction.set_rollback(True)
    assert verdict.names(f"run-{run}, event 1: its chain's head is missing")


@pytest.mark.parametrize("is_first", [False, True])
def test_a_forged_row_cannot_add_a_line_of_its_own_to_an_export(run, is_first):
    task = content(1, "task").get()
    fields = {
        "type": "content",
        "seq": 1,
        "name": "task",
        "digest": task.digest if is_first else "0",
        "salt": task.salt,
    }
    between = "}\n" + json.dumps(fields, separators=(",", ":"))[:-1] + ',"value":'
    content(1, "task").update(body=between.join(['"Forged"', task.body][:: 1 if is_first else -1]))
    assert verify(exported(run)).names(f"run-{run}, event 1: a line that is no part of it was added")


def test_two_runs_cannot_trade_their_records(operator):
    first, second = operator.submit(READ), operator.submit(READ)
    for name, run in ((first, None), (second, first), (first, second)):
        Chain.objects.filter(name=f"run-{name}").update(run=run)
    assert verify().names(f"run-{first}, event 1: its chain was taken from its run")


def edits(lines):
    for at, line in enumerate(lines):
        before, after = lines[:at], lines[at + 1 :]
        yield before + after
        yield [*before, line, line, *after]
        yield [*before, "\n", line, *after]
        yield [*before, line.replace("}\n", " }\n"), *after]
        yield [*before, line.replace('",', '","note":"x",', 1), *after]
        for place in (len(line) // 3, len(line) - 4):
            yield [*before, line[:place] + "01"[line[place] == "0"] + line[place + 1 :], *after]
        if after:
            yield [*before, after[0], line, *after[1:]]
    yield [*lines, "{}\n"]


def lines_of(text):
    return [line + "\n" for line in text.split("\n")[:-1]]


def test_no_line_of_an_export_or_a_checkpoint_can_be_changed(run):
    export = exported(run)
    for edited in edits(lines_of(printed("export", run))):
        assert verify(saved("edited", "".join(edited))).status == 1
    for edited in edits(lines_of(printed("checkpoint"))):
        assert verify(export, "--checkpoint", saved("edited", "".join(edited))).status == 1


def test_swapped_lines_name_the_event(run):
    lines = lines_of(printed("export", run))
    a, b = (next(n for n, line in enumerate(lines) if f'"event","seq":{seq},' in line) for seq in (4, 5))
    lines[a], lines[b] = lines[b], lines[a]
    assert verify(saved("edited", "".join(lines))).names("event 4: it is out of order")


def test_an_export_is_never_trusted_on_its_own_key(run):
    export, own = exported(run), saved("own.pem", printed("key"))
    use_key(keys.generate())
    assert verify(export).names("event 2: it is not signed by the trusted key")
    keys.path().unlink()
    keys._load.cache_clear()
    assert verify(export).names("There is no key to trust")
    assert verify(export, "--key", own).status == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_are_read_as_people_save_them(run, encoding):
    def resaved(*command):
        return saved(command[0], (printed(*command) + "\n").replace("\n", "\r\n").encode(encoding))

    verdict = verify(resaved("export", run), "--key", resaved("key"), "--checkpoint", resaved("checkpoint"))
    assert verdict.status == 0, verdict.said


@pytest.mark.slow
@pytest.mark.parametrize("data", [b"", b"\0\1\2\3" * 50, b"\xff\xfe{", b"[]", b"[" * 9999, b'{"type":"export"}'])
def test_what_is_not_such_a_file_is_named(run, data):
    export, odd = exported(run), saved("odd", data)
    for arguments in ([odd], [export, "--key", odd], [export, "--checkpoint", odd]):
        assert verify(*arguments).names(f"{odd} ")
    assert verify(odd.with_name("absent")).names("absent cannot be read")


def test_a_checkpoint_finds_a_run_that_was_rolled_back(run):
    checkpoint = saved("checkpoint", printed("checkpoint"))
    roll_back(4)
    assert verify().status == 0
    for source in ([], [exported(run)]):
        assert verify(*source, "--checkpoint", checkpoint).names(f"run-{run}, event 5: it is missing")


def test_a_checkpoint_finds_a_run_that_went_another_way(operator):
    run = operator.submit(READ)
    operator.act(run, "cancel")
    checkpoint = saved("checkpoint", printed("checkpoint"))
    roll_back(2)
    Run.objects.update(status="review")
    operator.approve(run)
    assert verify("--checkpoint", checkpoint).names("event 3: it is not the event that the checkpoint has")


def test_a_checkpoint_finds_a_removed_run(operator):
    run = operator.submit(READ)
    checkpoint = saved("checkpoint", printed("checkpoint"))
    with connection.cursor() as cursor:
        for table in ("runs_version", "runs_run", "runs_content"):
            cursor.execute(f"DELETE FROM {table}")
        cursor.execute("DELETE FROM runs_event WHERE chain_id != 'system'")
        cursor.execute("DELETE FROM runs_chain WHERE name != 'system'")
    assert verify().status == 0
    assert verify("--checkpoint", checkpoint).names(f"run-{run}, event 1: it is missing")


def test_a_checkpoint_allows_what_came_after_it(operator):
    run = operator.submit(READ)
    checkpoint = saved("checkpoint", printed("checkpoint"))
    operator.approve(run)
    later = operator.submit(READ)
    assert verify("--checkpoint", checkpoint).status == 0
    assert "does not have this chain" in verify(exported(later), "--checkpoint", checkpoint).said


@pytest.mark.parametrize(("run", "said"), [("99", "no run 99"), ("9" * 99, "no run"), ("seven", "a run's number")])
def test_export_says_what_is_wrong_with_its_run(home, run, said):
    with pytest.raises(CommandError, match=said):
        printed("export", run)
