"""How the time and the memory for reading a document grow with its size."""

import json
import os
import statistics
import subprocess
import sys
from dataclasses import asdict
from datetime import date, timedelta
from pathlib import Path

from benchmarks.support.figures import ms, show
from runs.engine.documents.exchange import Request
from tests.support.documents import page, pdf, xlsx

MOST_TIMES, REPEATS = 12, 3
# Run by a small process, since a child's peak memory starts at that of the process which made it.
_MEASURED = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-P", "-m", "runs.engine.documents.parser"], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss, file=sys.stderr)
"""


def report(pages):
    """Each page has 30 lines of prose and a table of 20 rows."""
    prose = [
        f"Line {n} of a report on the orders that were sent, paid for and returned in the year." for n in range(30)
    ]
    rows = [[f"Region {n}", f"{n * 7}", f"{n * 1234.5:,.2f}"] for n in range(20)]
    return pdf(*(page(*prose, *rows, f"End {number}") for number in range(1, pages + 1)))


def orders(rows):
    """Each row has a text, a code, a date, a number, an amount and a percentage."""

    def row(n):
        day = date(2020, 1, 1) + timedelta(n % 2_000)
        return [f"End {n}", (n, "000000"), (day, "d mmm yyyy"), n % 97, (n * 1.37, '"$"#,##0.00'), (1 / n, "0.0%")]

    return xlsx(Orders=map(row, range(1, rows + 1)))


def read(data, size, request):
    """The processor seconds and the peak megabytes of the process that parses a document, with its start-up."""
    given = json.dumps(asdict(request)).encode() + b"\n" + data
    environ = os.environ | {"PYTHONPATH": str(Path.cwd())}
    done = subprocess.run([sys.executable, "-c", _MEASURED], input=given, env=environ, capture_output=True, check=True)
    seconds, memory = map(float, done.stderr.split()[-2:])
    assert f"End {size}" in json.loads(done.stdout)["text"]
    return seconds, memory / (2**20 if sys.platform == "darwin" else 2**10)


def compare(what, files, request):
    rounds = [[read(data, size, request) for size, data in files.items()] for _ in range(REPEATS)]
    for index, (measure, spell) in enumerate((("processor time", ms), ("memory", "{:,.0f} MB".format))):
        small, large = (statistics.median(each[size][index] for each in rounds) for size in (0, 1))
        figure = f"{spell(large)} against {spell(small)} for a tenth, {large / small:.1f} x"
        show(f"{what}, {measure}", figure, f"at most {MOST_TIMES} x", large <= MOST_TIMES * small)


def main():
    compare("a PDF of 200 pages", {size: report(size) for size in (20, 200)}, Request())
    sheets = {size: orders(size) for size in (10_000, 100_000)}
    compare("a sheet of 100,000 rows", sheets, Request())
    compare("the same as CSV", sheets, Request(as_csv=True))
