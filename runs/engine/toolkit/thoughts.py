"""What a search shows of itself, and how people steer it."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict


class ThoughtStatus(StrEnum):
    OPEN = "open"  # made, and not yet kept or cut
    KEPT = "kept"
    CUT = "cut"
    PRUNED = "pruned"  # by a person
    BEST = "best"  # on the path to the answer


class Thought(BaseModel):
    """Ids count from 0, the root, in an order that is the same whenever the search is replayed."""

    model_config = ConfigDict(frozen=True)

    id: int
    parent: int | None
    depth: int
    text: str
    state: str = ""  # where the problem stands after it, in a few words
    score: float | None = None  # None is unscored, which is not bad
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


class Steer(BaseModel):
    model_config = ConfigDict(frozen=True)

    action: Action
    thought: int  # for ADD, the parent
    text: str = ""
    by: str
