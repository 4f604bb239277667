"""An outside agent in this process, with a few tools of its own."""

import json
from copy import copy
from itertools import count

from tests.support.server import Api


def _tool(name, **types):
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    schema = {"type": "object", "properties": properties, "required": list(types), "additionalProperties": False}
    return {"name": name, "description": f"The agent's own {name}.", "inputSchema": schema}


TOOLS = [
    _tool("status", service="string"),
    _tool("scale", service="string", replicas="integer"),
    _tool("announce", text="string"),
]


CART_PLAN = """# Round each line of the cart once

`total()` adds floats and rounds at the end, while the invoice rounds each line.

1. Use `Decimal` for prices in `src/cart.py`, and round each line half to even.
2. Add tests for three items at 0.335, and for an empty cart.
3. Run the tests.
"""


def write_policy(path, top="", tools="", rest="", allow='["status", "scale", "announce"]'):
    """A policy with the agent's tools, of which `status` only reads."""
    path.with_name("tools.json").write_text(json.dumps({"tools": TOOLS}))
    lists = f'allow = {allow}\nread_only = ["status"]\nexternal = "tools.json"'
    path.write_text(f"{top}\n[tools]\n{lists}\n{tools}\n{rest}\n")


class Agent:
    """It acts for a `Member`, with an agent token."""

    def __init__(self, owner):
        # Imported here, so that `ServedAgent` works in a process that has not set Django up.
        from runs.actions.tokens import create_token
        from runs.audit.ledger import SYSTEM

        self.api, self._keys = copy(owner), count(1)
        self.api.token = create_token(SYSTEM, owner.user, for_agent=True)

    def begin(self, plan=None, approver=None, **body):
        """Submit an external run, which the next calls belong to, and have it approved if someone is given."""
        self.run = self.api.call("POST", "/runs", {"task": "A task", "external": True, "plan": plan} | body)["id"]
        if approver:
            approver.call("POST", f"/runs/{self.run}/approve", {"version": 1})
        return self.run

    def ask(self, tool, key=None, /, **args):
        """Returns the answer. `self.key` is the call's key: k1, k2 and so on, unless one is given."""
        self.key = key or f"k{next(self._keys)}"
        return self.api.call("POST", f"/runs/{self.run}/calls", {"key": self.key, "tool": tool, "args": args})

    def decision(self, tool, key=None, /, **args):
        return self.ask(tool, key, **args)["decision"]

    def answer(self, key=None):
        return self.api.call("GET", f"/runs/{self.run}/calls/{key or self.key}")

    def report(self, key=None, **body):
        return self.api.call("POST", f"/runs/{self.run}/calls/{key or self.key}/result", body or {"output": "ok"})

    def finish(self, **body):
        return self.api.call("POST", f"/runs/{self.run}/finish", body)

    def decided_by(self, member, decision="allow", key=None, **body):
        """Returns the response, whatever its status."""
        return member.post(self.run, f"calls/{key or self.key}/decision", decision=decision, **body)

    @property
    def calls(self):
        return self.api.call("GET", f"/runs/{self.run}/calls")["items"]

    @property
    def state(self):
        return self.api.run(self.run)


class ServedAgent(Agent):
    """It acts for the admin of a real server."""

    def __init__(self, server):
        self.api, self._keys = Api(server, server.command("token", "admin", "--agent").stdout.strip()), count(1)


def let_the_reaper_look():
    from runs.worker.reaper import reap

    broken = set()
    reap(broken)
    assert not broken
