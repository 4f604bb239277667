from django.http import JsonResponse
from django.urls import path

urlpatterns = [
    path("healthz", lambda request: JsonResponse({"status": "ok"})),
    path("sign-in/link", lambda request: JsonResponse({}), name="sign_in_link"),
]
