"""Planning with a model. It may look at files first, and gets up to two chances to repair the plan's form."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace

from runs.engine.checks.findings import Code, Finding
from runs.engine.checks.plan import check_plan
from runs.engine.llm.model import Ask, ModelError, Reply, Turn
from runs.engine.planners.brief import Brief, PlanningFailed
from runs.engine.planners.looking import agents_file, look_tools
from runs.engine.planners.no_plan import only_plan
from runs.engine.planners.prompts import planning_request
from runs.engine.planners.remaining import as_whole_plan
from runs.engine.planners.tool_list import ToolList
from runs.engine.plans.reader import read_plan
from runs.engine.plans.schema import Plan
from runs.engine.plans.unreadable import Unreadable
from runs.engine.policy.schema import Effect
from runs.engine.toolkit.scope import Scope
from runs.engine.tools.conversation import Call, Conversation, NoAnswer

MAX_REPAIRS = 2
_TURNS_TO_LOAD_TOOLS = 4
_FORM = {
    *(Code.INVALID_PLAN, Code.DUPLICATE_ID, Code.UNKNOWN_DEPENDENCY, Code.CYCLE, Code.UNKNOWN_TOOL),
    *(Code.INVALID_ARGUMENT, Code.BAD_REFERENCE, Code.PLACEHOLDER),
}
_FORBIDDEN = {Code.PATH_TRAVERSAL, Code.TOOL_NOT_ALLOWED, Code.PATH_DENIED, Code.HOST_DENIED, Code.RULE}


def most_calls(reads: int, plans: int) -> int:
    """For a look and the plans that share it. Each of a plan's tries can first ask for a file, and be refused."""
    return reads + 2 + _TURNS_TO_LOAD_TOOLS + plans * (1 + MAX_REPAIRS) * 2


async def plan_with_model(brief: Brief, scope: Scope, ask: Ask, call: Call) -> Plan:
    return await (await Planning.open(brief, scope, ask, call)).plan()


@dataclass(frozen=True)
class Planning:
    """A conversation with the planning model."""

    brief: Brief
    scope: Scope
    conversation: Conversation
    tool_list: ToolList
    most_reads: int

    @classmethod
    async def open(cls, brief: Brief, scope: Scope, ask: Ask, call: Call, last_words: str = "") -> "Planning":
        tools, tool_list = look_tools(brief, scope), await asyncio.to_thread(ToolList.of, brief, scope)
        most = scope.policy.max_look_calls if tools else 0
        request = await asyncio.to_thread(planning_request, brief, scope, await agents_file(brief, scope, call))
        if last_words:
            opening = Turn(role="user", content=f"{request.turns[0].content}\n\n{last_words}")
            request = request.model_copy(update={"turns": (opening,)})
        conversation = Conversation(request, ask, call, tools, max_calls=most, lookup=tool_list.lookup)
        return cls(brief, scope, conversation, tool_list, most)

    @property
    def _turns(self) -> int:
        return self.most_reads + 2 + _TURNS_TO_LOAD_TOOLS * bool(self.tool_list.lookup)

    async def look(self) -> Reply:
        """The reply that ends a look which several plans are to share. Raises PlanningFailed."""
        try:
            reply = await self.conversation.answer(max_turns=self._turns)
        except ModelError as error:
            raise PlanningFailed(str(error)) from error
        except NoAnswer:
            raise PlanningFailed(_never_answered(self.most_reads)) from None
        with suppress(Unreadable):  # only a question or a refusal matters in it
            await asyncio.to_thread(_read, reply, self.brief)
        return reply

    async def plan_after(self, look: Reply, request: str, brief: Brief, ask: Ask) -> Plan:
        """One of the plans that share a look. Its `brief` differs if it is a mend."""
        conversation = self.conversation.fork(ask)
        conversation.respond(look, request)
        return await replace(self, brief=brief, conversation=conversation).plan()

    async def plan(self) -> Plan:
        """The model's last readable plan, whatever its findings. Raises PlanningFailed, or Unclear or Declined."""
        brief, scope, conversation = self.brief, self.scope, self.conversation
        plan, failure = None, PlanningFailed("")
        for _ in range(1 + MAX_REPAIRS):
            try:
                reply = await conversation.answer(max_turns=self._turns)
                read = await asyncio.to_thread(_read, reply, brief)
                plan, ids = await asyncio.to_thread(as_whole_plan, read, brief, scope)
            except ModelError as error:
                if plan is None:
                    raise PlanningFailed(str(error)) from error
                break
            except NoAnswer:
                failure = PlanningFailed(_never_answered(self.most_reads))
                break
            except Unreadable as error:
                failure, faults = PlanningFailed(f"The model's plan could not be read. {error}"), [str(error)]
            else:
                report = await asyncio.to_thread(check_plan, plan, scope, brief.history)
                faults = _form_faults(report.findings, brief)
                if not faults:
                    break
                faults += [f"(Your step {old} is called step {new} above.)" for old, new in ids.items() if old != new]
            listed = "\n".join(f"- {fault}" for fault in faults)
            schemas = self.tool_list.schemas_of(step.tool for step in plan.steps) if plan else []
            repair = f"Fix only these faults, and send the whole plan again:\n{listed}"
            conversation.respond(reply, "\n\n".join([*schemas, repair]))
        if plan is None:
            raise failure
        return plan


def _never_answered(most_reads: int) -> str:
    if not most_reads:
        return "The model went on asking for tools' schemas, and wrote no plan. Name the tools to use in the task."
    return (
        f"The model went on asking for files after the {most_reads} reads and searches that the policy allows "
        "(max_look_calls), and wrote no plan. Narrow the task, or name the files in it."
    )


def _read(reply: Reply, brief: Brief) -> Plan:
    if reply.cut_off:
        raise Unreadable("The reply was cut off at its length limit. A shorter plan is needed.")
    return only_plan(read_plan(reply.text, prose=False), brief)


def _form_faults(findings: list[Finding], brief: Brief) -> list[str]:
    # A repair could quietly swap a forbidden step for another, so such a plan is shown to a person as it was written.
    # A planner that may look is told to plan unlisted steps, so for it only a denied one counts.
    refusals = (Effect.DENY,) if brief.may_look else (Effect.DENY, Effect.OVERRIDE)
    if any(each.code in _FORBIDDEN and each.effect in refusals for each in findings):
        return []
    return [f"{each.where}: {each.message}" for each in findings if each.code in _FORM]
