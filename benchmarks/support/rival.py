"""The same work in LangGraph, with its SQLite checkpointer and a checkpoint after every step."""

import asyncio
import itertools
import operator
import time
import uuid
from typing import Annotated, TypedDict

from anthropic import AsyncAnthropic
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph
from langsmith import tracing_context

_MOST_AT_ONCE = 16


class _State(TypedDict):
    done: Annotated[int, operator.add]


class _Lane(TypedDict):
    position: int


class Rival:
    """Calling it runs the plan, and returns the seconds from its first step started to its last finished."""

    def __init__(self, plan, database, *, by_hand, is_async):
        self._steps, self._database, self._is_async = plan["steps"], str(database), is_async
        self._moments = []
        self._graph = self._of_lanes(_lanes(self._steps) if by_hand else [[step] for step in self._steps])

    def __call__(self):
        self._moments.clear()
        config = {"thread_id": uuid.uuid4().hex, "recursion_limit": 10_000, "max_concurrency": _MOST_AT_ONCE}
        with tracing_context(enabled=False):
            if self._is_async:
                asyncio.run(self._ainvoke(config))
            else:
                with SqliteSaver.from_conn_string(self._database) as saver:
                    self._graph.compile(saver).invoke({"done": 0}, config, durability="sync")
        assert len(self._moments) == 2 * len(self._steps), "each step must run once"
        return max(self._moments) - min(self._moments)

    async def _ainvoke(self, config):
        async with AsyncSqliteSaver.from_conn_string(self._database) as saver:
            await self._graph.compile(saver).ainvoke({"done": 0}, config, durability="sync")

    def _of_lanes(self, lanes):
        if len(lanes) == 1:
            return self._loop(lanes[0])
        graph = StateGraph(_State)
        for lane in lanes:
            # A subgraph advances by itself, where nodes of one graph wait for each other's rounds.
            node = self._loop(lane).compile() if len(lane) > 1 else self._node(lane, lambda _: {"done": 1})
            graph.add_node(str(lane[-1]["id"]), node)
        for lane in lanes:
            needs = [str(need) for need in lane[0]["depends_on"]] or [START]
            graph.add_edge(needs if len(needs) > 1 else needs[0], str(lane[-1]["id"]))
        return graph

    def _loop(self, lane):
        """One node that comes round again has smaller checkpoints than a node for each step."""
        graph = StateGraph(_Lane, input_schema=_State)
        graph.add_node("step", self._node(lane, lambda position: {"position": position + 1}), input_schema=_Lane)
        graph.add_edge(START, "step")
        graph.add_conditional_edges("step", self._router(len(lane)), ["step", END])
        return graph

    def _router(self, length):
        def route(state: _Lane):
            return "step" if state["position"] < length else END

        async def aroute(state: _Lane):
            return route(state)

        return aroute if self._is_async else route

    def _node(self, lane, update):
        def begin(state):
            self._moments.append(time.perf_counter())
            return lane[state.get("position", 0)]["args"]["seconds"]

        def end(state):
            self._moments.append(time.perf_counter())
            return update(state.get("position", 0))

        def node(state):
            if seconds := begin(state):
                time.sleep(seconds)
            return end(state)

        async def anode(state):
            await asyncio.sleep(begin(state))
            return end(state)

        return anode if self._is_async else node


def ask_together(count, database, key, base_url):
    """The seconds that this many runs take on one event loop, each of which streams one reply from the model."""

    async def run_all():
        async with (
            AsyncAnthropic(api_key=key, base_url=base_url) as client,
            AsyncSqliteSaver.from_conn_string(str(database)) as saver,
        ):

            async def ask(state):
                question = [{"role": "user", "content": "Say hello."}]
                async with client.messages.stream(model="scripted", max_tokens=100, messages=question) as stream:
                    await stream.get_final_text()
                return {"done": 1}

            graph = StateGraph(_State).add_node(ask).add_edge(START, "ask").compile(saver)
            began = time.perf_counter()
            runs = (graph.ainvoke({"done": 0}, {"thread_id": str(n)}, durability="sync") for n in range(count))
            assert await asyncio.gather(*runs) == [{"done": 1}] * count
            return time.perf_counter() - began

    with tracing_context(enabled=False):
        return asyncio.run(run_all())


def _lanes(steps):
    """The plan cut into stretches in which each step waits for the one before it alone."""
    waited_for = [need for step in steps for need in step["depends_on"]]
    lanes = [[steps[0]]]
    for before, step in itertools.pairwise(steps):
        if step["depends_on"] != [before["id"]] or waited_for.count(before["id"]) > 1:
            lanes.append([])
        lanes[-1].append(step)
    return lanes
