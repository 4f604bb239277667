"""`python -m tests.claude_code PATH_OF_CLAUDE [pytest's flags]`: the scenarios, in a network that has only loopback."""

import os
import shutil
import sys
from pathlib import Path

if not (bwrap := shutil.which("bwrap")):
    sys.exit("This needs bubblewrap, which cuts Claude Code off from the network. On Debian: apt install bubblewrap")
isolated = [bwrap, "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
pytest = [sys.executable, "-m", "pytest", str(Path(__file__).with_name("scenarios.py")), *sys.argv[2:]]
os.execve(bwrap, [*isolated, *pytest], {"PATH": "/usr/bin:/bin", "CLAUDE_PROGRAM": str(Path(sys.argv[1]).resolve())})
