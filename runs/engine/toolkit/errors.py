class ToolError(Exception):
    """A tool failed and changed nothing. `passing` means that the same call may work later."""

    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(message)
        self.passing = passing
