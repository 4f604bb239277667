import asyncio
import json
from dataclasses import dataclass, field

from runs.engine.llm.model import Reply
from runs.engine.toolkit.thoughts import Steer
from runs.engine.toolkit.tool import NestedResult
from runs.engine.tools import BUILT_IN
from runs.engine.tools.tree_search import TreeSearch

TOOL = TreeSearch()
TEXT = {"kind": "text", "statement": "Name the capital."}


def game(*numbers):
    return {"kind": "game24", "numbers": list(numbers)}


def steer(action, thought, text=""):
    return Steer(action=action, thought=thought, text=text, by="olga")


class Model:
    """Answers by script, and like the worker gives the stored reply for a repeated key.

    `write` and `judge` get the thoughts so far; `vote` gets the number of the ballot.
    """

    def __init__(self, write=None, judge=lambda line: "likely", vote=None, seconds=0):
        self.write, self.judge, self.vote, self.seconds = write, judge, vote, seconds
        self.stored, self.prompts = {}, []
        self.running = self.most_at_once = 0

    async def __call__(self, key, request, *, show=False):
        if key not in self.stored:
            self.prompts.append(prompt := request.turns[0].content)
            self.running += 1
            self.most_at_once = max(self.most_at_once, self.running)
            await asyncio.sleep(self.seconds)
            self.running -= 1
            reply = self.reply(key.split("-"), prompt)
            self.stored[key] = Reply(text=reply if isinstance(reply, str) else json.dumps(reply))
        return self.stored[key]

    def reply(self, key, prompt):
        if key[0] == "part":
            return f"It ends in {json.loads(prompt.splitlines()[1])[-1]['output'][-7:]}"
        if key[0] == "vote":
            return {"choice": self.vote(int(key[2]))}
        line = next(json.loads(row)["thoughts"] for row in prompt.splitlines() if row.startswith('{"thoughts"'))
        if key[0] == "value":
            verdict = self.judge(line)
            return {"why": "So it seems.", "verdict": verdict} if isinstance(verdict, str) else verdict
        thoughts = self.write(line)
        if not isinstance(thoughts, list):
            return thoughts
        return {"thoughts": thoughts[int(key[2]) :] if key[0] == "sample" else thoughts}


def branching(depth, letters="abc"):
    """Thoughts named by their path, such as `ab`, with answers at `depth`."""

    def write(line):
        names = [(line[-1] if line else "") + letter for letter in letters]
        return [f"Answer: {name}" if len(name) == depth else name for name in names]

    return write


@dataclass
class Context:
    ask: object = None
    steers: dict = field(default_factory=dict)
    inputs: tuple = ()
    output_file = None
    batches: list = field(default_factory=list)
    points: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    thoughts: dict = field(default_factory=dict)
    catalog = {tool.name: tool for tool in BUILT_IN}

    async def think(self, thoughts):
        self.batches.append(list(thoughts))
        for thought in thoughts:
            assert thought.parent is None or thought.parent in self.thoughts
            self.thoughts[thought.id] = thought

    async def steering(self, point, *, level_end, is_last):
        self.points.append((point, level_end))
        return self.steers.get(point, [])

    async def call(self, key, tool, args):
        self.calls.append((tool, args))
        return NestedResult("The capital is Lima.")

    def search(self, problem, **args):
        return asyncio.run(TOOL.call({"problem": problem, **args}, self))

    def named(self, text):
        return next(thought for thought in self.thoughts.values() if thought.text == text)
