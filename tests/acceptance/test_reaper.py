from django.utils import timezone

from runs.models import Run
from runs.worker import reaper
from tests.support.helpers import plan, step


def test_a_run_that_breaks_the_reaper_is_reported_once_and_holds_up_no_other(operator, monkeypatch, caplog):
    bad, good = (operator.submit(plan(step(1, "wait", seconds=0))) for _ in range(2))
    Run.objects.update(expires_at=timezone.now())
    expire = reaper.expire
    monkeypatch.setattr(reaper, "expire", lambda run: 1 / 0 if run == bad else expire(run))
    broken = set()
    reaper.reap(broken)
    reaper.reap(broken)
    assert [operator.run(run)["status"] for run in (bad, good)] == ["review", "expired"]
    assert caplog.messages == [f"Run {bad} cannot be woken or expired."]
