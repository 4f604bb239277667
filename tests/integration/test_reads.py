import inspect

import pytest

from runs.models import Call, CallStatus, Kind, Run, Token, prepared, reads
from tests.support.helpers import plan, step

READS = [name for name, read in inspect.getmembers(reads) if hasattr(read, "__wrapped__")]


@pytest.fixture
def run(operator, claude, home):
    """It has called a model, written a file, drifted, and been approved again; and it waits for a person."""
    claude.will("A summary.", "Another.")
    steps = plan(
        step(1, "read_file", path="README.md"),
        step(2, "synthesize", 1),
        step(3, "synthesize", 2),
        step(4, "write_file", path="reports/a.md", content="${steps.3}"),
        step(5, "write_file", 4, path="reports/b.md", content="${steps.2}"),
    )
    run = operator.submit(steps)
    (home.workspace / "README.md").write_text("Changed")
    operator.post(run, "approve", version=1)
    operator.approve(run)
    operator.decide(run, 4, "confirm")
    Call.objects.filter(step=3).update(status=CallStatus.STARTED)
    return Run.objects.get()


def with_joins(row):
    return row and (
        prepared.values_of(row),
        {name: with_joins(joined) for name, joined in row._state.fields_cache.items() if name != "run"},
    )


def test_each_read_gives_what_its_queryset_gives(run):
    given = {"digest": Token.objects.get().digest, "run_id": run.pk, "version_id": run.version_id}
    given |= {"version": 2, "kind": Kind.STEP_STARTED}
    assert len(READS) > 10
    for read in (getattr(reads, name) for name in READS):
        arguments = [given[name] for name in inspect.signature(read).parameters]
        wanted = [with_joins(row) for row in read.__wrapped__(*arguments)]
        assert wanted, read
        assert repr([with_joins(row) for row in read(*arguments)]) == repr(wanted)


@pytest.mark.parametrize("key", [None, 0, 2**63, -(2**64)])
def test_a_key_that_no_row_can_have_finds_none(run, key):
    assert reads.approvals(key) == []
