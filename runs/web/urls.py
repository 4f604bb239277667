from django.contrib.auth.views import LogoutView
from django.urls import path

from runs.web import account, decisions, editing, home, run, searching

urlpatterns = [
    path("", home.inbox, name="inbox"),
    path("healthz", home.health),
    path("policy", home.policy, name="policy"),
    path("sign-in", account.SignIn.as_view(), name="sign_in"),
    path("sign-in/link", account.SignInLink.as_view(), name="sign_in_link"),
    path("sign-out", LogoutView.as_view(), name="sign_out"),
    path("account", account.account, name="account"),
    path("runs", home.runs, name="runs"),
    path("runs/new", home.new_run, name="new_run"),
    path("runs/<int:run_id>", run.tab, {"name": "plan"}, name="run"),
    path("runs/<int:run_id>/changes", run.tab, {"name": "changes"}, name="changes"),
    path("runs/<int:run_id>/result", run.tab, {"name": "result"}, name="result"),
    path("runs/<int:run_id>/record", run.tab, {"name": "record"}, name="record"),
    path("runs/<int:run_id>/record/<int:seq>", run.event, name="event"),
    path("runs/<int:run_id>/approve", decisions.approve, name="approve"),
    path("runs/<int:run_id>/reject", decisions.reject, name="reject"),
    path("runs/<int:run_id>/revise", decisions.revise, name="revise"),
    path("runs/<int:run_id>/pause", decisions.pause, name="pause"),
    path("runs/<int:run_id>/resume", decisions.resume, name="resume"),
    path("runs/<int:run_id>/cancel", decisions.cancel, name="cancel"),
    path("runs/<int:run_id>/json", editing.as_json, name="as_json"),
    path("runs/<int:run_id>/steps/new", editing.step_form, name="add_step"),
    path("runs/<int:run_id>/steps/<int:number>", editing.step_form, name="edit_step"),
    path("runs/<int:run_id>/steps/<int:number>/remove", editing.remove_step, name="remove_step"),
    path("runs/<int:run_id>/steps/<int:number>/decision", decisions.decide, name="decide"),
    path("runs/<int:run_id>/steps/<int:number>/thoughts/<int:thought_id>", searching.thought),
    path("runs/<int:run_id>/steps/<int:number>/hold", searching.hold, name="hold"),
    path("runs/<int:run_id>/steps/<int:number>/judge", searching.try_judge, name="try_judge"),
    path("runs/<int:run_id>/steps/<int:number>/output", run.output, name="output"),
]
