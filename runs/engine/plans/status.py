from enum import StrEnum


class StepStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    WAITING = "waiting"
    UNKNOWN = "unknown"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    CANCELLED = "cancelled"


FINISHED = (StepStatus.SUCCEEDED, StepStatus.SKIPPED)
UNSETTLED = (StepStatus.RUNNING, StepStatus.UNKNOWN)  # it has started, and nobody knows yet how it ends
