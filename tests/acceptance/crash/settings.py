from tests.support.settings import *  # noqa: F403

AGENTUI_EXTRA_TOOLS = [f"tests.acceptance.crash.tools.{name}" for name in ("Look", "Ponder", "Send")]
