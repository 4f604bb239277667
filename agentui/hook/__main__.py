"""What the settings name. Python runs it with `-IS`, so that no file of the agent's can stand in for a module."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2]))

from agentui.hook.command import main

sys.exit(main(sys.argv[1:]))
