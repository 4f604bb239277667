import json
import tracemalloc

import pytest
from asgiref.sync import async_to_sync
from django.db import connection

from runs.actions.change import change
from runs.audit.exports import download
from runs.audit.ledger import SYSTEM
from runs.models import EventKind
from tests.support.helpers import plan, step
from tests.support.inline import refusal
from tests.support.postgres import sqlite_only
from tests.support.record import printed, saved, verify

READ = plan(step(1, "read_file", path="README.md"))


def test_the_command_the_api_and_the_page_give_the_same_export(operator, auditor):
    run = operator.execute(READ)["id"]
    assert 'href="export"' in auditor.pages.get(f"/runs/{run}/record").text
    for answer in (auditor.request("GET", f"/runs/{run}/export"), auditor.pages.get(f"/runs/{run}/export")):
        assert answer.getvalue().decode() == printed("export", run)
        assert answer["Content-Disposition"] == f'attachment; filename="agentui-run-{run}.jsonl"'


def test_content_is_readable(operator):
    export = printed("export", operator.submit(READ, task="Résumé für 東京"))
    task = json.loads(export.split("\n")[2])
    assert (task["name"], task["value"], "Résumé für 東京" in export) == ("task", "Résumé für 東京", True)


def test_people_export_only_what_they_may_see(operator, requester, auditor):
    theirs, own = operator.submit(READ), requester.submit(READ)
    assert refusal(requester.request("GET", f"/runs/{theirs}/export")) == (404, "not_found")
    assert requester.pages.get(f"/runs/{theirs}/export").status_code == 404
    assert refusal(requester.request("GET", "/system/export")) == (403, "forbidden")
    for answer in (requester.request("GET", f"/runs/{own}/export"), auditor.request("GET", "/system/export")):
        assert verify(saved("export", answer.getvalue())).status == 0


def test_an_export_that_is_under_way_leaves_out_later_events(operator):
    run = operator.submit(READ)
    lines = iter(operator.request("GET", f"/runs/{run}/export"))
    first = next(lines)
    operator.approve(run)
    assert "Verified 2 events" in verify(saved("export", b"".join([first, *lines]))).said


def long_chain(member, events, comment):
    with change(member.submit(READ), SYSTEM) as c:
        for _ in range(events):
            c.record(EventKind.RUN_WAITING, comment=comment)
    return c.chain


@sqlite_only
def test_the_databases_work_grows_only_with_the_number_of_events(operator):
    def work(events):
        sent, ticks = download(long_chain(operator, events, "x")), []
        connection.connection.set_progress_handler(lambda: ticks.append(1), 100)
        sent.getvalue()
        connection.connection.set_progress_handler(None, 0)
        return len(ticks)

    assert work(800) < 5 * work(200)


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True], ids=["wsgi", "asgi"])
def test_an_export_is_never_all_in_memory(operator, is_async):
    sent = download(long_chain(operator, 600, "x" * 20_000))

    async def read():
        return sum([len(chunk) async for chunk in sent])

    tracemalloc.start()
    size = async_to_sync(read)() if is_async else sum(map(len, sent))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4_000_000 < 12_000_000 < size
