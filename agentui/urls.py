from django.urls import include, path

from runs.api.urls import urls as api_urls

urlpatterns = [path("api/v1/", api_urls), path("", include("runs.web.urls"))]

handler400 = "runs.web.views.problems.bad_request"
handler404 = "runs.web.views.problems.not_found"
handler500 = "runs.web.views.problems.server_error"
