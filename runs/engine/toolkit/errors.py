from runs.engine.values import Json


class ToolError(Exception):
    """A tool failed and changed nothing. `retryable` means that the same call may work later."""

    def __init__(
        self, message: str, *, retryable: bool = False, retry_after: float | None = None, output: Json = None
    ) -> None:
        super().__init__(message)
        self.output = output  # what the tool had produced, if that is worth keeping with the failed step
        self.retryable = retryable
        self.retry_after = retry_after  # the seconds that the other side asked us to wait


class Unanswered(ToolError):
    """The call was sent and no answer came, so it may have had its effect. A read can be made again."""

    def __init__(self, message: str) -> None:
        super().__init__(message, retryable=True)


class Outdated(ToolError):
    """Nothing was done, because what the call was checked against no longer holds. It is checked anew."""
