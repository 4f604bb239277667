"""Previews in this process, through the actions."""

from runs.actions import previews, review, submitting
from runs.state.run_state import RunState, get_run
from tests.support.inline import work


def state_of(member, run):
    return RunState(get_run(member.user, run))


def previewed(member, plan=None, task="A task"):
    """Submit with a preview, and work. Returns the run's id."""
    run = submitting.submit(member.person, task, plan, preview=True).pk
    work()
    return run


def ask_for_preview(member, run):
    previews.request_preview(member.person, run)
    work()
    return state_of(member, run)


def approve_preview(member, run, **options):
    """Approve the preview that stands, and leave the job queued."""
    state = state_of(member, run)
    review.approve(member.person, run, state.run.version.number, preview=state.preview.hash, **options)


def apply_preview(member, run, **options):
    approve_preview(member, run, **options)
    work()
    return state_of(member, run)


def tree(folder):
    """Each path below the folder: a file's bytes and mode, a link's target, or None for a folder."""

    def entry(path):
        if path.is_symlink():
            return str(path.readlink())
        return (path.read_bytes(), path.stat().st_mode) if path.is_file() else None

    return {str(path.relative_to(folder)): entry(path) for path in folder.rglob("*")}
