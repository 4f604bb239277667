def note_policy() -> None:
    pass
