from tests.support.helpers import plan, step


def test_a_write_with_late_arguments_waits_and_then_writes(operator, home):
    from tests.support.inline import work

    run = operator.execute(
        plan(
            step(1, "read_file", path="src/config.py"), step(2, "write_file", path="reports/a.md", content="${steps.1}")
        )
    )
    assert [run["status"], *(s["status"] for s in run["steps"])] == ["waiting", "succeeded", "waiting"]
    operator.call("POST", f"/runs/{run['id']}/steps/2/decision", {"attempt": 1, "decision": "confirm"})
    work()
    assert operator.run(run["id"])["status"] == "succeeded"
    assert (home.workspace / "reports/a.md").read_text() == (home.workspace / "src/config.py").read_text()
