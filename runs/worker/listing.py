def list_servers() -> None:
    pass
