"""The thoughts that a tree search reports, and the commands with which people steer it."""

from enum import StrEnum

from pydantic import BaseModel


class ThoughtStatus(StrEnum):
    OPEN = "open"  # made, and not yet kept or cut
    KEPT = "kept"
    CUT = "cut"
    PRUNED = "pruned"  # by a person
    BEST = "best"  # on the path to the answer


class Thought(BaseModel, frozen=True):
    """One node of a tree search. Ids count from 0, the root, in an order that is the same on every replay."""

    id: int
    parent: int | None
    depth: int
    text: str
    state: str = ""  # where the problem stands after it, in a few words
    score: float | None = None  # None means that it was not scored, which is not a low score
    verdict: str = ""  # the judge's word for the score
    why: str = ""  # the judge's justification, or why there is no score
    status: ThoughtStatus = ThoughtStatus.OPEN
    reason: str = ""  # why it was kept or cut


class Action(StrEnum):
    PRUNE = "prune"
    REVIVE = "revive"
    PIN = "pin"
    ADD = "add"
    ACCEPT = "accept"


class Steer(BaseModel, frozen=True):
    action: Action
    thought: int  # for ADD, the parent
    text: str = ""
    by: str
