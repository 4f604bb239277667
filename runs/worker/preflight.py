"""Before a run's steps start: is everything there that the remaining ones need?"""

import asyncio
from collections.abc import Iterable

from runs import projects
from runs.engine.checks.calls import model_faults
from runs.engine.checks.planned import PlannedCall
from runs.engine.plans.status import StepStatus
from runs.engine.policy.schema import Policy
from runs.engine.toolkit.errors import ToolError
from runs.engine.toolkit.http import Http
from runs.engine.toolkit.targets import Target
from runs.engine.toolkit.tool import Need
from runs.models import Project, Run
from runs.worker.mcp_servers import connect
from runs.worker.writer import Turns, Writer


def preflight(writer: Writer, run: Run) -> Turns:
    """Pause the run if a model, a server or an endpoint that it needs is missing. Resuming it checks again."""
    scope = projects.scope_of(run)
    planned = PlannedCall.all_planned(run.plan.steps, scope)
    if run.is_paused or not (needy := [call for call in planned if call.needs or any(model_faults(call))]):
        return
    pending = set(run.steps.filter(status=StepStatus.PENDING).values_list("number", flat=True))
    calls = [call for call in needy if call.step.id in pending]
    faults = [each.with_step for call in calls for each in model_faults(call)]

    work = writer.launch(_faults(sorted({need for call in calls for need in call.needs}), run.project, scope.policy))
    try:
        yield from writer.work(lambda: writer.is_working(work, Run.objects.filter(status=run.status, is_paused=False)))
    finally:
        work.cancel()
    if faults := faults + (work.result() or []):
        with writer.change() as c:
            c.pause_for("\n".join(["Something that the plan needs is missing.", *faults, "Resume to check again."]))


async def _faults(needs: Iterable[Need], project: Project, policy: Policy) -> list[str]:
    return list(filter(None, await asyncio.gather(*(_fault(need, project, policy) for need in needs))))


async def _fault(need: Need, project: Project, policy: Policy) -> str | None:
    if need.kind == "endpoint":
        return await endpoint_fault(need.name, policy) if need.name in policy.endpoints else None
    try:
        for server in projects.server_file(project).servers:
            if server.name == need.name:
                await connect(server)
    except ToolError as error:
        return str(error)
    return None


async def endpoint_fault(name: str, policy: Policy) -> str | None:
    """Why the endpoint cannot be reached, if it cannot. This only connects, since a request could have an effect."""
    try:
        target = Target.of_endpoint(name, policy)
    except ToolError as error:
        return str(error)
    try:
        # Whether the policy lists its host is for the plan's check to say, since an admin may have overridden that.
        await Http(policy, [str(target.host)]).knock(target)
    except ToolError as error:
        return f"The endpoint `{name}` cannot be reached. {error}"
    return None
