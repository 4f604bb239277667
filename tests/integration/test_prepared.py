import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.actions.change import change
from runs.audit.ledger import SYSTEM
from runs.errors import Conflict
from runs.models import Attempt, Chain, Content, Event, Run, Step, Version, prepared
from tests.support.helpers import plan, step
from tests.support.inline import refusal, work


def chain_of(length):
    return plan(step(1, "wait", seconds=0), *(step(n, "wait", n - 1, seconds=0) for n in range(2, length + 1)))


@pytest.fixture
def run(operator):
    return operator.execute(chain_of(1))["id"]


def test_rows_are_read_as_the_orm_reads_them(run):
    for model in (Run, Chain, Version, Step, Attempt, Event, Content):
        row = model.objects.last()
        assert repr(prepared.values_of(prepared.get(model, model._meta.pk.attname, row.pk))) == repr(
            prepared.values_of(row)
        )


@pytest.mark.parametrize("number", [404, 2**63])
def test_a_run_that_does_not_exist_is_not_found(operator, number):
    assert refusal(operator.post(number, "cancel")) == (404, "not_found")


def test_a_change_that_changes_nothing_writes_nothing(run):
    with CaptureQueriesContext(connection) as queries, change(run, SYSTEM):
        pass
    assert not [query for query in queries if query["sql"].startswith(("UPDATE", "INSERT"))]


@pytest.mark.parametrize("forged", [{"seq": 1}, {"hash": "0" * 64}, {"signature": "0" * 128}])
def test_the_head_that_this_process_has_just_signed_is_trusted_only_as_it_was(run, forged):
    Chain.objects.filter(run=run).update(**forged)
    with pytest.raises(Conflict, match="not signed"), change(run, SYSTEM):
        pass


def test_each_further_step_is_one_transaction(operator):
    def transactions(length):
        operator.start(chain_of(length))
        with CaptureQueriesContext(connection) as queries:
            work()
        return sum(query["sql"].startswith("SAVEPOINT") for query in queries)

    assert transactions(12) - transactions(2) == 10
