"""`python -m benchmarks [NAME...]`, from the repository's root. docs/performance.md gives the method."""

import argparse
import os
import platform
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import psutil

NAMES = (
    "shapes",
    "approval",
    "growth",
    "crowd",
    "search",
    "serving",
    "gate",
    "audit",
    "projects",
    "trees",
    "previews",
    "sandbox",
    "alternatives",
    "documents",
)
# Whatever this shell is set up for, no benchmark reaches a real model, database, data folder or tracing service.
_UNSET = ("ANTHROPIC_", "AGENTUI_", "DATABASE_URL", "REDIS_URL", "DJANGO_", "Q_CLUSTER", "LANGSMITH_", "LANGCHAIN_")


def hardware():
    listing = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; {platform.system()}, Python {platform.python_version()}, "
        f"SQLite {sqlite3.sqlite_version}. Other programs use {psutil.cpu_percent(1):.0f}% of the processor."
    )


def run(name):
    """In a process of its own, so that what one has loaded does not weigh on the next."""
    print(f"\n{name}", flush=True)
    environ = {key: value for key, value in os.environ.items() if not key.startswith(_UNSET)}
    return subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"], env=environ).returncode


def main():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure agentui.",
        epilog="Exit status: 1 if a benchmark broke. A figure that is out of reach is only marked.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)}; default: all")
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]}. Choose from {', '.join(NAMES)}.")
    print(hardware())
    if broken := [name for name in names if run(name)]:
        sys.exit(f"\nThese broke: {', '.join(broken)}.")


if __name__ == "__main__":
    main()
