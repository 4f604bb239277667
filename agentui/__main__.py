import sys

from agentui.cli import main

sys.exit(main())
