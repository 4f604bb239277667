"""The one page that lists what may happen without a person."""

from django.http import HttpResponse

from runs.web.presenters.grants import permissions_of
from runs.web.presenters.recurring import standing_rows
from runs.web.views.base import PageRequest, show, signed_in


@signed_in("GET")
def permissions(request: PageRequest) -> HttpResponse:
    return show(request, "permissions.html", permissions_of(request.user) | {"standing": standing_rows(request.user)})
