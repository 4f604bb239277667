from runs.engine.planners.stable_ids import with_ids_of
from runs.engine.plans.diff import diff_plans
from runs.engine.plans.reader import read_plan
from tests.engine.helpers import read, step, write


def plan(*steps, **fields):
    return read_plan({"steps": [each | {"description": str(each["args"])} for each in steps], **fields})


def test_a_step_that_is_put_first_leaves_the_others_their_ids():
    before = plan(read(1), write(2, content="${steps.1}"), step(3, "wait", [2], seconds=1), result=3)
    reply = plan(
        read(1, "src/llm.py"), read(2), write(3, content="${steps.2}"), step(4, "wait", [3], seconds=1), result=4
    )
    after, ids = with_ids_of(before, reply)
    assert ids == {1: 4, 2: 1, 3: 2, 4: 3}
    assert (after.by_id[2].args["content"], after.by_id[3].depends_on, after.result) == ("${steps.1}", (2,), 3)
    assert [change.step for change in diff_plans(before, after).steps if change.kind == "added"] == [4]


def test_the_id_of_a_dropped_step_is_not_given_to_another():
    assert with_ids_of(plan(read(1), write(2)), plan(read(1), write(2, "reports/b.md")))[1] == {1: 1, 2: 3}


def test_a_faulty_plan_keeps_its_faults():
    for reply in (plan(read(5, after=[1])), plan(read(5), write(5))):
        assert with_ids_of(plan(read(1)), reply) == (reply, {})
