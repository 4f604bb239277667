"""The scheduler, driven as the worker drives it, through random graphs, failures, crashes, holds and decisions."""

from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from runs.engine.plans.graph import Graph
from runs.engine.plans.history import History, join_remaining, renumbered
from runs.engine.plans.schema import Plan
from runs.engine.plans.status import StepStatus
from runs.engine.schedule import Outlook, Scheduler
from tests.engine.helpers import seeded

PENDING, RUNNING, WAITING, UNKNOWN = StepStatus.PENDING, StepStatus.RUNNING, StepStatus.WAITING, StepStatus.UNKNOWN
SUCCEEDED, FAILED, SKIPPED = StepStatus.SUCCEEDED, StepStatus.FAILED, StepStatus.SKIPPED


class World:
    """One run. Descriptions name the work, because a replan gives it new ids. Every move is logged."""

    def __init__(self, random):
        self.random, self.log = random, []
        numbers = random.sample(range(1, 13), random.randint(1, 8))
        steps = [
            {
                "id": number,
                "description": f"work {number}",
                "tool": random.choice(["read", "effect", "confirmed effect"]),
                "depends_on": [need for need in numbers[:index] if random.random() < 0.35],
            }
            for index, number in enumerate(numbers)
        ]
        self.plan, self.limit = Plan.model_validate({"steps": steps}), random.randint(1, 4)
        self.work = {step.description: self.needs(step) for step in self.plan.steps}
        self.stored, self.confirmed, self.is_held = {}, set(), False
        self.load()

    def needs(self, step):
        return {self.plan.by_id[need].description for need in step.depends_on}

    def load(self):
        self.schedule = Scheduler(self.plan, self.stored)
        self.schedule.is_held = self.is_held

    def note(self, what, number=None):
        self.log.append((what, None if number is None else self.plan.by_id[number]))

    def mark(self, number, status, what=None):
        self.stored[number] = status
        self.schedule.mark(number, status)
        self.note(what or status.value, number)

    def hold(self, is_held):
        self.is_held = self.schedule.is_held = is_held
        self.note("hold" if is_held else "release")

    def start(self):
        while (number := self.schedule.next_step(self.limit)) is not None:
            asks = self.plan.by_id[number].tool == "confirmed effect" and number not in self.confirmed
            self.mark(number, WAITING if asks else RUNNING)
        assert len(self.schedule.having(RUNNING)) <= self.limit

    def crash(self):
        for number in self.schedule.having(RUNNING):
            self.mark(number, PENDING if self.plan.by_id[number].tool == "read" else UNKNOWN)
        self.load()

    def decide(self, number, choices):
        decision = self.random.choice(choices)
        if decision == "confirm":
            self.confirmed.add(number)
        self.mark(number, {"done": SUCCEEDED, "skip": SKIPPED}.get(decision, PENDING), decision)
        for later in Graph(self.plan).after([number]) if decision == "skip" else ():
            self.mark(later, SKIPPED, "skip")

    def replan(self):
        """The reply holds all the remaining work, numbered anew. Nothing starts until it is approved."""
        assert not self.schedule.having(RUNNING) + self.schedule.having(UNKNOWN)
        steps, having = self.plan.by_id, self.schedule.having
        finished = {number: steps[number] for number in having(SUCCEEDED) + having(SKIPPED)}
        history = History(finished, failed={n: steps[n] for n in having(FAILED)}, next_id=max(steps) + 1)
        left = sorted(steps.keys() - finished.keys())
        free = [number for number in range(1, max(steps) + 9) if number not in finished]
        ids = dict(zip(left, self.random.sample(free, len(left)), strict=True))
        reply = Plan.model_validate({"steps": [renumbered(steps[number], ids) for number in left]})
        for number in having(WAITING):
            self.mark(number, PENDING)
        self.plan, _ = join_remaining(self.plan, history, reply)
        assert history.contradiction(self.plan) is None
        self.confirmed.clear()
        self.note("replan")
        self.load()
        self.hold(True)

    def turn(self, *, is_rough):
        random, having = self.random, self.schedule.having
        if is_rough and (chance := random.random()) < 0.25:
            self.crash() if chance < 0.15 else self.hold(not self.is_held)
        elif having(RUNNING) and (random.random() < 0.7 or not having(WAITING) + having(UNKNOWN)):
            fails = is_rough and random.random() < 0.3
            self.mark(random.choice(having(RUNNING)), FAILED if fails else SUCCEEDED)
        elif self.schedule.outlook is Outlook.FAILED:
            self.replan()
        elif self.schedule.outlook is Outlook.HELD:
            self.hold(False)
        elif having(UNKNOWN):
            self.decide(random.choice(having(UNKNOWN)), ["done", "retry", "retry", "skip"])
        else:
            self.decide(random.choice(having(WAITING)), ["confirm", "confirm", "confirm", "skip"])

    def run(self):
        """Rough at first, then calm: it must come to its end."""
        for turn in range(100):
            if self.schedule.outlook is Outlook.DONE:
                return self
            self.start()
            self.turn(is_rough=turn < 30)
        raise AssertionError("The run is stuck.")


worlds = st.randoms(use_true_random=True).map(World)


@seeded
@given(worlds)
def test_promise_1_nothing_starts_while_held_or_failed_or_before_its_turn(world):
    is_held, has_failed, done, confirmed = False, False, set(), set()
    for what, step in world.run().log:
        if what == "running":
            assert (is_held, has_failed) == (False, False)
            assert world.work[step.description] <= done
            assert step.tool != "confirmed effect" or step.description in confirmed
        elif what in ("hold", "release"):
            is_held = what == "hold"
        elif what in ("failed", "replan"):
            has_failed = what == "failed"
        elif what in ("succeeded", "done"):
            done.add(step.description)
        elif what == "confirm":
            confirmed.add(step.description)


@seeded
@given(worlds)
def test_promise_4_a_side_effect_starts_again_only_on_a_persons_word(world):
    starts, retries = Counter(), Counter()
    for what, step in world.run().log:
        if what == "retry":
            retries[step.id] += 1
        elif what == "running" and step.tool != "read":
            starts[step.id] += 1
            assert starts[step.id] <= 1 + retries[step.id]


@seeded
@given(worlds)
def test_promise_5_finished_work_is_kept_and_all_other_work_gets_done(world):
    finished = {}
    for what, step in world.run().log:
        if what in ("succeeded", "done", "skip"):
            assert finished.setdefault(step.description, step) == step
        elif step:
            assert step.description not in finished
    assert {step.description: step for step in world.plan.steps} == finished
    assert finished.keys() == world.work.keys()
