from runs.api import comments, record, routes  # noqa: F401  (they add their calls to `api`)
from runs.api.base import api

urls = api.urls
