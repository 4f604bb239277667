"""Why a request was refused. Pages and the API show the same message."""

from datetime import datetime

from runs.engine.checks.findings import Finding
from runs.engine.plans.diff import PlanDiff


class Refusal(Exception):
    status = 422

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class LimitReached(Refusal):
    """The request is sound, and can be made again later: at `ends_at`, if that moment is known."""

    status = 429

    def __init__(self, code: str, message: str, ends_at: datetime | None = None) -> None:
        super().__init__(code, message)
        self.ends_at = ends_at


class Stale(Conflict):
    """A diff that can quote files is `restricted_in` its project, given by id: it is not for a requester there."""

    def __init__(
        self,
        message: str,
        version: int,
        diff: PlanDiff,
        code: str = "stale_version",
        *,
        restricted_in: int | None = None,
    ) -> None:
        super().__init__(code, message)
        self.version = version
        self.diff = diff
        self.restricted_in = restricted_in


class Blocked(Refusal):
    def __init__(self, message: str, findings: list[Finding]) -> None:
        super().__init__("blocked", message)
        self.findings = findings
