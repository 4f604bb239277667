from tests.support.settings import *  # noqa: F403

AGENTUI_EXTRA_TOOLS = ["tests.acceptance.crash.tools.Look", "tests.acceptance.crash.tools.Send"]
