import pytest

from tests.engine.helpers import put, scope_of


@pytest.fixture
def root(tmp_path):
    files = {
        "src/config.py": 'ENDPOINT = "https://api.example.com"\nRETRIES = 3\n',
        "src/llm.py": "from config import ENDPOINT\n",
        "docs/guide.md": "The endpoint is set in the config.\n",
        ".env.local": "ENDPOINT_KEY=hunter2\n",
    }
    return put(tmp_path / "workspace", files)


@pytest.fixture
def scope(root):
    return scope_of(root)
