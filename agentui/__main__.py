import sys

from agentui.cli.main import main

sys.exit(main())
