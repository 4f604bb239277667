"""Sending a run's job to django-q2. The caller holds the run's lock, so the job commits with the change."""

from django_q.brokers.orm import ORM
from django_q.tasks import async_task

from runs.models import Job, Queue, Run

_FUNCTIONS = {Queue.PLANNING: "runs.worker.jobs.plan", Queue.EXECUTION: "runs.worker.jobs.execute"}


class _JobSender(ORM):  # type: ignore[misc]
    """A broker that notes which run each of its messages is for."""

    def __init__(self, queue: Queue, run: Run) -> None:
        super().__init__(queue.value)
        self._run = run

    def enqueue(self, task: str) -> int:
        message: int = super().enqueue(task)
        Job.objects.create(run_id=self._run.pk, message_id=message)
        return message


def send_job(run: Run) -> None:
    """Make sure that exactly one job waits for the run, in the queue that its status calls for."""
    queue = Queue.PLANNING if run.needs_planner else Queue.EXECUTION
    if waiting := Job.objects.filter(run=run).select_related("message").first():
        if waiting.message.key == queue:
            return
        waiting.message.delete()
    async_task(_FUNCTIONS[queue], run.pk, cluster=queue.value, broker=_JobSender(queue, run))
