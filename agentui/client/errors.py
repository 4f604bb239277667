"""What can go wrong in speaking to a server. Whenever one of these is raised about a call, the call is not made."""


class AgentuiError(Exception):
    """The message says what happened and what to do next."""


class Unreachable(AgentuiError):
    """No answer came. If `may_have_arrived`, the server may still have carried the request out."""

    def __init__(self, message: str, may_have_arrived: bool = False) -> None:
        super().__init__(message)
        self.may_have_arrived = may_have_arrived


class ApiError(AgentuiError):
    """The server refused a request. `code` and `status` are those of the API."""

    def __init__(self, message: str, code: str = "", status: int = 0) -> None:
        super().__init__(message)
        self.code, self.status = code, status

    @property
    def is_temporary(self) -> bool:
        """Whether the server may take the same request later, as when its disk is full."""
        return self.status >= 500


class NotApproved(AgentuiError):
    """A plan was rejected, or its review ended or took too long. `status` is that of the run."""

    def __init__(self, message: str, run: int = 0, status: str = "") -> None:
        super().__init__(message)
        self.run, self.status = run, status


class Refused(AgentuiError):
    """A gated call was not made. The message is written for the model."""
