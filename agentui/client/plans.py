"""Getting a plan approved, and reading it as people left it."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import rfc8785

from agentui.client.connection import Api, JsonObject
from agentui.client.errors import AgentuiError, NotApproved
from agentui.client.loop_wire import LoopWire
from agentui.client.wire import Wire, complete

logger = logging.getLogger("agentui.client")

_REFERENCE = re.compile(r"(?<!\$)\$\{steps\.")


class Step(NamedTuple):
    id: int
    tool: str
    args: JsonObject
    description: str


@dataclass(frozen=True)
class ApprovedPlan:
    """A plan as it was approved, which can differ from the one that was sent. `hash` is also in the signed record."""

    run: int
    version: int
    hash: str
    data: JsonObject

    @classmethod
    def of(cls, run: JsonObject) -> "ApprovedPlan":
        if hashlib.sha256(rfc8785.dumps(run["plan"])).hexdigest() != run["plan_hash"]:
            raise AgentuiError(f"The plan of run {run['id']} is no longer the one that was approved. Submit it again.")
        return cls(run["id"], run["version"], run["plan_hash"], run["plan"])

    @property
    def steps(self) -> list[Step]:
        """The steps, each after those that it depends on. A plan with references or loops must be read from `data`."""
        by_id = {step["id"]: step for step in self.data["steps"]}
        order = TopologicalSorter({number: step["depends_on"] for number, step in by_id.items()}).static_order()
        return [_literal(by_id[number]) for number in order]


def _literal(step: JsonObject) -> Step:
    if step.get("for_each") is not None or any(map(_REFERENCE.search, _texts_in(step["args"]))):
        raise AgentuiError(f"Step {step['id']} has a reference or a loop. Read the plan from `data`, and fill it in.")
    return Step(step["id"], step["tool"], _unescaped(step["args"]), step["description"])


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _texts_in(item)


def _unescaped(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _unescaped(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_unescaped(item) for item in value]
    return value.replace("$${", "${") if isinstance(value, str) else value


async def wait_for_approval(api: Api, run: JsonObject, timeout: float | None) -> ApprovedPlan:
    """Raises NotApproved if the run ends in another way, or the time is up."""
    if _is_undecided(run):
        api.notify(f"The plan waits for review: {api.url}/runs/{run['id']}")
    run = await api.wait_while(run, _is_undecided, timeout)
    if _is_undecided(run):
        raise NotApproved(f"Nobody decided on the plan of run {run['id']} in time.", run["id"], run["status"])
    if run["status"] not in ("approved", "running", "waiting"):
        message = f"The plan of run {run['id']} cannot be used ({run['status']}). {await _last_word(api, run)}"
        raise NotApproved(message.strip(), run["id"], run["status"])
    return ApprovedPlan.of(run)


def _is_undecided(run: JsonObject) -> bool:
    return run["status"] in ("planning", "review") or (run["status"] == "waiting" and not _has_approvals(run))


def _has_approvals(run: JsonObject) -> bool:
    return bool(run["approvals"]["approved_by"])


async def _last_word(api: Api, run: JsonObject) -> str:
    """What the person who ended the run wrote, or else its error."""
    with suppress(AgentuiError):
        for event in (await api.request("GET", f"/runs/{run['id']}/events", expect={"items"}))["items"]:
            if event["kind"] in ("plan.rejected", "run.cancelled") and event["data"].get("comment"):
                return f"{event['actor']}: {event['data']['comment']}"
    return run["error"] or ""


def approved_plan(task: str, plan: Any = None, **options: Any) -> ApprovedPlan:
    """Submit a plan with `execute: false`, wait, and return it as it was approved. Nothing is checked after that.

    Raises NotApproved. The options are `project`, `key`, `timeout`, `notify`, `url` and `token`, as for `Run`.
    """
    return complete(_submit_and_wait(Wire(), task, plan, **options))


async def approved_plan_async(task: str, plan: Any = None, **options: Any) -> ApprovedPlan:
    """`approved_plan`, for asyncio."""
    return await _submit_and_wait(LoopWire(), task, plan, **options)


async def _submit_and_wait(
    wire: Wire,
    task: str,
    plan: Any,
    *,
    project: str | None = None,
    key: str | None = None,
    timeout: float | None = None,
    notify: Callable[[str], object] = logger.warning,
    **settings: Any,
) -> ApprovedPlan:
    api = Api(wire, notify=notify, **settings)
    run = await api.submit(task, plan=plan, execute=False, project=project, key=key)
    return await wait_for_approval(api, run, timeout)
