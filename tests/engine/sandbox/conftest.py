import pytest

from tests.support.sandbox import Steps, require_sandbox


@pytest.fixture(autouse=True)
def _sandbox():
    require_sandbox()


@pytest.fixture
def steps(root):
    with Steps(root) as made:
        yield made


@pytest.fixture(params=["root", "ordinary user"])
def user(request):
    return request.param
