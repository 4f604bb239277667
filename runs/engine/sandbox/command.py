"""What is given to the sandbox, and what comes back."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from runs.engine.toolkit.errors import ToolError

MB = 1_000_000


@dataclass(frozen=True)
class Command:
    script: str  # for the shell
    seconds: float
    cwd: str = "."  # a resolved path in the workspace
    stdin: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    ok_exit_codes: tuple[int, ...] = (0,)  # with another code, its changes are not kept


@dataclass(frozen=True)
class Ended:
    exit_code: int
    output: str  # standard output and standard error, in the order in which they were written
    fault: str | None = None  # why it was stopped, or why its changes cannot be kept


@dataclass(frozen=True)
class Caller:
    """How the thread that runs a command keeps in touch with the step that waits for it."""

    show: Callable[[str], None] = lambda _: None  # gets the output so far
    has_left: threading.Event = field(default_factory=threading.Event)

    def check(self) -> None:
        if self.has_left.is_set():
            raise ToolError("The command was cancelled.")
