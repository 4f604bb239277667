"""The long form of the crash test: `make crash`."""

import argparse
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.acceptance.crash.trial import FAULTS, LEASE, Trial

_RESUME_SECONDS = LEASE + 10
_COUNTS = {
    "runs": "runs",
    "side effects": "side effects, each done once",
    "previewed runs": "previewed runs",
    "all applied": "  with all of their changes",
    "none applied": "  rejected or cancelled, with none",
    "half applied": "faults that fell on a half-applied change set",
    "step.confirmed": "confirmations",
    "run.recovered": "recoveries",
    "step.interrupted": "interrupted steps run again",
    "step.unknown": "unknown outcomes",
    "done": "  settled as done",
    "retry": "  settled as retry",
    "step.late": "late results",
    "run.paused": "pauses after repeated crashes",
}


def main():
    parser = argparse.ArgumentParser(prog="make crash ARGS=", description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--rounds", type=int, default=9, help=f"of {len(FAULTS)} faults each; default: 9")
    parser.add_argument("--runs", type=int, default=12, help="how many go on at once, in one worker; default: 12")
    options = parser.parse_args()
    # Whatever this shell is set up for, the trial reaches no real model, database or data folder.
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "AGENTUI_", "Q_CLUSTER")) or name in ("DATABASE_URL", "REDIS_URL"):
            del os.environ[name]
    faults = FAULTS * options.rounds
    random.Random(options.seed).shuffle(faults)
    folder = Path(tempfile.mkdtemp(prefix="agentui-crash-"))
    print(f"Seed {options.seed}, {len(faults)} faults, lease {LEASE} s. A failure leaves its data in {folder}.")
    sys.stdout.flush()
    trial, began = Trial(folder, options.seed, options.runs), time.monotonic()
    try:
        trial.run(faults)
    finally:
        print(f"\n{trial.faults.total():5} faults in {time.monotonic() - began:.0f} s")
        for name, count in sorted(trial.faults.items()):
            print(f"{count:5}   {name}")
    for key, name in _COUNTS.items():
        print(f"{trial.counts[key]:5} {name}")
    longest, fault = max(trial.resumptions)
    median = statistics.median(seconds for seconds, _ in trial.resumptions)
    print(f"\nFrom a kill to work resuming, over {len(trial.resumptions)} kills: median {median:.1f} s,")
    print(f"longest {longest:.1f} s ({fault}), limit {_RESUME_SECONDS} s.")
    if longest > _RESUME_SECONDS:
        sys.exit("Failed: work resumed too late.")
    print("Passed: no side effect twice or missing, no change set in part, no run stuck, no step lost,")
    print("no question about a file change, no orphan, every chain whole.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
