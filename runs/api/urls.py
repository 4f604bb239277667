# These add their calls to `api`, in the order of its reference.
from runs.api import routes  # noqa: F401

# isort: split
from runs.api import alternatives, asking, changes, comments, grants, offers, outside, record  # noqa: F401

# isort: split
from runs.api import saved_plans  # noqa: F401

# isort: split
from runs.api import cron_schedules  # noqa: F401
from runs.api.base import api

urls = api.urls
