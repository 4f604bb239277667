import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from runs.actions.change import _queue, change
from runs.actions.leases import claim
from runs.audit.ledger import SYSTEM
from runs.errors import Conflict
from runs.models import Chain, Run
from tests.support.helpers import plan, step
from tests.support.inline import refusal, work


def chain_of(length):
    return plan(step(1, "wait", seconds=0), *(step(n, "wait", n - 1, seconds=0) for n in range(2, length + 1)))


@pytest.fixture
def run(operator):
    return operator.execute(chain_of(1))["id"]


@pytest.mark.parametrize("number", [404, 2**63])
def test_a_run_that_does_not_exist_is_not_found(operator, number):
    assert refusal(operator.post(number, "cancel")) == (404, "not_found")


def test_a_change_that_changes_nothing_writes_nothing(run):
    with CaptureQueriesContext(connection) as queries, change(run, SYSTEM):
        pass
    assert not [query for query in queries if query["sql"].startswith(("UPDATE", "INSERT"))]


@pytest.mark.parametrize("forged", [{"seq": 1}, {"hash": "0" * 64}, {"signature": "0" * 128}])
def test_nothing_is_added_to_a_forged_head(run, forged):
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


def test_a_write_renews_the_lease_only_when_that_is_due(operator):
    lease = claim(operator.start(chain_of(1)), to_plan=False)
    claimed = lease.until
    with lease.change():
        pass
    assert Run.objects.get().lease_until == lease.until == claimed
    Run.objects.update(lease_until=timezone.now())
    with lease.change():
        pass
    assert Run.objects.get().lease_until == lease.until > claimed


@pytest.mark.django_db(transaction=True)
def test_a_change_that_is_refused_gives_up_its_place_in_the_queue(run):
    with pytest.raises(ZeroDivisionError), change(run, SYSTEM):
        raise ZeroDivisionError
    assert not _queue.locked()
