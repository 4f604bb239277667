import pytest

from runs.engine.plans.graph import Graph
from runs.engine.plans.reader import read_plan
from runs.engine.plans.status import StepStatus
from runs.engine.schedule import Outlook, Scheduler
from tests.engine.helpers import step


def plan_of(needs):
    return read_plan([step(number, "wait", after) for number, after in needs.items()])


def schedule_of(needs, statuses=None):
    return Scheduler(plan_of(needs), {number: StepStatus(status) for number, status in (statuses or {}).items()})


def start_all(schedule, limit=8):
    started = []
    while (number := schedule.next_step(limit)) is not None:
        schedule.mark(number, StepStatus.RUNNING)
        started.append(number)
    return started


def test_step_starts_as_soon_as_its_own_dependencies_are_done():
    schedule = schedule_of({1: [], 2: [], 3: [1], 4: [1, 2]})
    assert start_all(schedule) == [1, 2]
    schedule.mark(1, StepStatus.SUCCEEDED)
    assert start_all(schedule) == [3]


def test_step_waits_for_one_with_a_higher_id():
    assert start_all(schedule_of({1: [2], 2: []})) == [2]


def test_parallel_limit_counts_only_running_steps():
    assert start_all(schedule_of({n: [] for n in range(1, 6)}, {1: "waiting", 2: "running"}), limit=3) == [3, 4]


def test_failure_stops_new_steps():
    assert start_all(schedule_of({1: [], 2: []}, {1: "failed"})) == []


def test_resumed_run_starts_only_what_is_left():
    assert start_all(schedule_of({1: [], 2: [1], 3: [2]}, {2: "succeeded", 1: "succeeded", 9: "failed"})) == [3]


def test_success_counts_once_and_can_be_taken_back():
    schedule = schedule_of({1: [], 2: [], 3: [1, 2]}, {1: "succeeded", 2: "running"})
    schedule.mark(1, StepStatus.SUCCEEDED)
    assert schedule.next_step(8) is None
    schedule.mark(1, StepStatus.PENDING)
    schedule.mark(2, StepStatus.SUCCEEDED)
    assert start_all(schedule) == [1]


@pytest.mark.parametrize(
    ("first", "second", "outlook"),
    [
        ("failed", "running", Outlook.BUSY),
        ("waiting", "pending", Outlook.BUSY),
        ("failed", "unknown", Outlook.NEEDS_PERSON),
        ("succeeded", "waiting", Outlook.NEEDS_PERSON),
        ("failed", "waiting", Outlook.FAILED),
        ("failed", "pending", Outlook.FAILED),
        ("succeeded", "skipped", Outlook.DONE),
    ],
)
def test_outlook(first, second, outlook):
    assert schedule_of({1: [], 2: []}, {1: first, 2: second}).outlook is outlook


def test_graph_gives_dependants_and_levels():
    graph = Graph(plan_of({1: [], 2: [1], 3: [2], 4: [], 5: [5]}))
    assert graph.after([1]) == [2, 3]
    assert graph.levels() == [[1, 4], [2], [3], [5]]
