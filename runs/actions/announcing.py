"""Telling the web processes that a run has changed."""


def announce(run_id: int) -> None:
    pass
