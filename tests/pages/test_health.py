from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from runs.models import Duty, Heartbeat


@pytest.fixture
def workers(db):
    Heartbeat.objects.bulk_create(Heartbeat(duty=duty, until=timezone.now() + timedelta(hours=1)) for duty in Duty)


def test_it_is_healthy_while_every_duty_has_a_worker(client, workers):
    response = client.get("/healthz")
    assert (response.status_code, response.json()["status"]) == (200, "ok")


def test_a_duty_whose_heartbeat_has_lapsed_is_named_but_is_no_fault_of_the_web_process(client, workers):
    Heartbeat.objects.filter(duty=Duty.EXECUTION).update(until=timezone.now())
    response = client.get("/healthz")
    assert response.status_code == 503
    assert response.json()["workers"] == {"planning": True, "execution": False, "reaper": True}
    assert client.get("/healthz?only=web").status_code == 200


def test_a_database_that_is_away_fails_the_check_and_is_named_by_the_api(client, operator):
    def away(*arguments):
        raise OperationalError

    client.raise_request_exception = False
    with connection.execute_wrapper(away):
        assert client.get("/healthz?only=web").status_code == 503
        response = client.get("/api/v1/runs", headers={"Authorization": f"Bearer {operator.token}"})
    assert (response.status_code, response.json()["code"]) == (503, "database_away")
