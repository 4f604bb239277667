"""The question about a step whose outcome nobody knows."""

import re

from tests.support.helpers import plan


def test_an_error_without_a_full_stop_does_not_run_into_the_advice(operator, probe):
    run = operator.execute(plan(probe.step(1, "odd", does="error")))
    page = operator.pages.get(f"/runs/{run['id']}").text
    assert re.search(r"ConnectionResetError:\s*</p>\s*<p>Look for yourself", page)
