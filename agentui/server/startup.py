"""What `serve` does with the data folder and the database before it starts its processes."""

from agentui.config import Config, ConfigError, read_config
from agentui.server.bootstrap import database_faults, prepare, require_own_key
from runs.errors import Refusal


def start_up(address: str | None) -> tuple[str, str]:
    """Returns what to print at once, and what to print when the server is ready. Workers alone have no address."""
    config = read_config()
    prepare()
    with database_faults():
        require_own_key()
        _point_project_at_settings(config)
        return _settings_summary(config), _invitation(config, address)


def _point_project_at_settings(config: Config) -> None:
    from runs.actions.projects import follow_settings  # needs the apps to be loaded

    try:
        follow_settings()
    except Refusal as refusal:
        raise ConfigError(refusal.message) from None
    (config.data / "served-workspace").unlink(missing_ok=True)  # version 0.1.0's note, which a migration has read


def _settings_summary(config: Config) -> str:
    # These need the apps to be loaded.
    from runs import installation, projects
    from runs.notifications.sending import notification_faults
    from runs.state.pause import are_all_paused
    from runs.state.workspaces import awaited_workspaces

    try:
        installation.prices()
    except ValueError as error:
        raise ConfigError(str(error)) from None
    in_use = projects.in_use()
    sample = " (the sample project; use --workspace for your own)" * (config.workspace == config.sample_workspace)
    lines = [
        f"  Data       {config.data}",
        f"  Workspace  {config.workspace}{sample}",
        f"  Policy     {config.policy}",
        f"  Model      {config.model_summary}",
        *(f"  Project    {project.name}, in {project.workspace}" for project in in_use if project.key),
        "",
    ]
    faults = (f"{each.key}: " * bool(each.key) + fault for each in in_use for fault in projects.faults_of(each))
    for fault in (*faults, *notification_faults()):
        lines += [fault, ""]
    if are_all_paused():
        lines += ["All runs are paused. To let them go on: agentui resume", ""]
    for folder, count in awaited_workspaces().items():
        lines += [f"Runs that wait until the server is started with the workspace {folder} again: {count:,}.", ""]
    return "\n".join(lines)


def _invitation(config: Config, url: str | None) -> str:
    from runs.actions.users import first_admin, sign_in_path  # needs the apps to be loaded

    if url is None:
        return "agentui's workers are running. Ctrl-C stops them."
    config.url_file.write_text(url)
    lines = [f"agentui is running at {url}/ (Ctrl-C stops it)"]
    if admin := first_admin():
        lines.append(f"Sign in as {admin.username}, once, with {config.url or url}{sign_in_path(admin)}")
    return "\n".join(lines)
