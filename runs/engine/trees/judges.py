"""How thoughts are scored, from 0 to 1. If a judge's reply cannot be read, the thought gets no score."""

from collections.abc import Sequence
from typing import Protocol

from runs.engine.llm.prompting import shape, together
from runs.engine.toolkit.tool import TEXT
from runs.engine.trees.prompting import NoReply, ThoughtPrompter
from runs.engine.trees.settings import VOTES, Settings
from runs.engine.trees.tree import Judgement, Node
from runs.engine.values import Json, JsonObject, dumps, shorten

SCORES = {"sure": 1.0, "likely": 0.7, "unlikely": 0.3, "impossible": 0.0}


class Judge(Protocol):
    async def __call__(self, nodes: Sequence[Node]) -> list[Judgement]: ...


def judge_for(settings: Settings, prompter: ThoughtPrompter | None) -> Judge:
    if prompter is None or settings.evaluate == "checker":
        return checker
    return (Vote if settings.evaluate == "vote" else Value)(prompter, settings.rubric)


async def checker(nodes: Sequence[Node]) -> list[Judgement]:
    """Give no score: the tree has already cut what the checker refutes, and the checker does not rank the rest."""
    return [Judgement(verdict="possible", why="It breaks no rule so far.")] * len(nodes)


def _why(reply: JsonObject) -> str:
    return shorten(reply["why"], 600) if isinstance(reply.get("why"), str) else ""


def _numbers_up_to(values: Json, most: int) -> bool:
    return isinstance(values, list) and all(type(value) is int and 1 <= value <= most for value in values)


class Value:
    def __init__(self, prompter: ThoughtPrompter, rubric: Sequence[str]) -> None:
        self.prompter, self.rubric = prompter, rubric

    async def __call__(self, nodes: Sequence[Node]) -> list[Judgement]:
        return await together(self._judge(node) for node in nodes)

    async def _judge(self, node: Node) -> Judgement:
        try:
            ask = self._by_rubric if self.rubric else self._by_verdict
            return await ask(f"value-{node.id}", f"Line of thought:\n{dumps(self.prompter.line(node))}")
        except NoReply as error:
            return Judgement(why=str(error))

    async def _by_verdict(self, name: str, line: str) -> Judgement:
        prompt = (
            f"{line}\n\nWill this line lead to a correct answer, or, if it gives one, is that correct? Reply like "
            f'{{"why": "one short justification", "verdict": "..."}}, where the verdict is one of {", ".join(SCORES)}.'
        )
        reply = await self.prompter(name, prompt, shape(why=TEXT, verdict={"type": "string", "enum": list(SCORES)}))
        verdict = str(reply.get("verdict")).strip().rstrip(".").lower()
        if verdict not in SCORES:
            raise NoReply(f"The judge's verdict, `{shorten(verdict)}`, is not one of {', '.join(SCORES)}.")
        return Judgement(SCORES[verdict], verdict, _why(reply), hopeless=verdict == "impossible")

    async def _by_rubric(self, name: str, line: str) -> Judgement:
        prompt = (
            f"{line}\n\nChecklist:\n{dumps(dict(enumerate(self.rubric, 1)))}\n\n"
            "Give the numbers of the items that this line meets, and of those that it breaks. Leave out any that it "
            'has not settled yet. Reply like {"why": "one short justification", "met": [1], "broken": []}.'
        )
        numbers, count = {"type": "array", "items": {"type": "integer"}}, len(self.rubric)
        reply = await self.prompter(name, prompt, shape(why=TEXT, met=numbers, broken=numbers))
        if not all(_numbers_up_to(reply.get(field), count) for field in ("met", "broken")):
            raise NoReply("The judge's reply does not name items of the rubric.")
        broken = len(set(reply["broken"]))
        met = len(set(reply["met"]) - set(reply["broken"]))
        score = (count + met - broken) / (2 * count)
        return Judgement(score, f"{met} of {count} met, {broken} broken", _why(reply), hopeless=broken == count)


class Vote:
    def __init__(self, prompter: ThoughtPrompter, rubric: Sequence[str]) -> None:
        self.prompter, self.rubric = prompter, rubric

    async def __call__(self, nodes: Sequence[Node]) -> list[Judgement]:
        if len(nodes) < 2:
            return [Judgement(why="There was nothing to compare it with.")] * len(nodes)
        candidates = [{"candidate": n, **self.prompter.line(node)} for n, node in enumerate(nodes, 1)]
        checklist = f"Checklist:\n{dumps(list(self.rubric))}\n\n" if self.rubric else ""
        prompt = (
            f"Candidates:\n{dumps(candidates)}\n\n{checklist}Which candidate is the most promising? Reply like "
            f'{{"why": "one short justification", "choice": N}}, where N is its number, from 1 to {len(nodes)}.'
        )
        ballots = await together(self._ballot(f"vote-{nodes[0].id}-{n}", prompt, len(nodes)) for n in range(VOTES))
        valid = [(choice, why) for choice, why in ballots if choice]
        if not valid:
            return [Judgement(why=f"Every vote was spoilt. {ballots[0][1]}")] * len(nodes)
        spoilt = f", {VOTES - len(valid)} spoilt" if len(valid) < VOTES else ""
        won = [[why for choice, why in valid if choice == n] for n in range(1, len(nodes) + 1)]
        return [Judgement(len(w) / len(valid), f"{len(w)} of {len(valid)} votes{spoilt}", "".join(w[:1])) for w in won]

    async def _ballot(self, name: str, prompt: str, count: int) -> tuple[int | None, str]:
        try:
            reply = await self.prompter(name, prompt, shape(why=TEXT, choice={"type": "integer"}))
        except NoReply as error:
            return None, str(error)
        if not _numbers_up_to([reply.get("choice")], count):
            return None, "The judge named no candidate."
        return reply["choice"], _why(reply)
