import random

from tests.acceptance.crash.trial import Trial

SEED = 1


def test_promises_4_and_5_hold_while_processes_are_killed_and_stopped(tmp_path):
    """The short form of `make crash`."""
    kills = ["previewing worker", "applying worker", "queue process", "sentinel", "reaper", "web process", "supervisor"]
    faults = [*(("kill", victim) for victim in kills), ("stop with the supervisor", "busy worker")]
    random.Random(SEED).shuffle(faults)
    trial = Trial(tmp_path, SEED, runs_at_once=4)
    trial.run(faults)
    assert trial.faults.total() == len(faults)
    assert trial.counts["run.recovered"] > 0
    assert trial.counts["half applied"] == 1
    assert trial.counts["side effects"] > 0
