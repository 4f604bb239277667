"""The product's settings, with the tests' own tools. `serve` processes that the tests start use them too."""

import atexit
import os
import shutil
import sys
import tempfile

if "pytest" in sys.modules:
    # Whatever this shell is set up for, the suite reaches no real model, database or data folder.
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "AGENTUI_", "Q_CLUSTER")) or name in ("DATABASE_URL", "REDIS_URL"):
            del os.environ[name]
    os.environ["AGENTUI_DATA"] = tempfile.mkdtemp(prefix="agentui-tests-")
    atexit.register(shutil.rmtree, os.environ["AGENTUI_DATA"], ignore_errors=True)
    os.environ["DATABASE_URL"] = os.environ.get("TEST_POSTGRES_URL", "")

from agentui.settings import *  # noqa: F403
from agentui.settings import AGENTUI, DATABASES

AGENTUI_EXTRA_TOOLS = ["tests.support.tools.Count", "tests.support.tools.Hold"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
if not AGENTUI.database_url:
    DATABASES["default"]["TEST"] = {"NAME": str(AGENTUI.data / "test.sqlite3")}
elif "pytest" in sys.modules:
    # A test in this process is one long transaction, which may be idle for any time.
    DATABASES["default"]["OPTIONS"]["options"] += " -c idle_in_transaction_session_timeout=0"
if "pytest" in sys.modules:
    del os.environ["DATABASE_URL"]  # the processes that tests start get databases of their own
