"""Sort all the tickets that wait."""

from collections import defaultdict

from tickets import team_for


def queues(tickets: list[str]) -> dict[str, list[str]]:
    """The tickets of each team, in the order in which they came."""
    by_team = defaultdict(list)
    for ticket in tickets:
        by_team[team_for(ticket)].append(ticket)
    return dict(by_team)
