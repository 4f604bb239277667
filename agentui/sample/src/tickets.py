"""Sort a ticket to a team."""

import config
import llm


def team_for(ticket: str) -> str:
    answer = llm.complete(f"Which of {config.TEAMS} should take this ticket?\n\n{ticket}").strip().lower()
    # TODO: count how often the answer is no team at all.
    return answer if answer in config.TEAMS else "unsorted"
