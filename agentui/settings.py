"""Django's settings. Loading them writes nothing: `agentui.server.bootstrap` prepares the data folder."""

import os
import secrets
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.http.request import split_domain_port

from agentui.config import ConfigError, read_config
from agentui.server.logs import log_settings

AGENTUI = read_config()
# Dotted paths of Tool classes to offer beside the built-in ones.
AGENTUI_EXTRA_TOOLS: list[str] = []

# The wheel keeps templates/ and static/ inside the package; a checkout keeps them beside it.
_PACKAGE = Path(__file__).parent
_ASSETS = _PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent

_SECRET = AGENTUI.keys / "secret"
SECRET_KEY = _SECRET.read_text().strip() if os.access(_SECRET, os.R_OK) else secrets.token_urlsafe(48)
DEBUG = False
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *AGENTUI.hosts]
if AGENTUI.url:
    ALLOWED_HOSTS.append(split_domain_port(urlsplit(AGENTUI.url).netloc)[0])
ROOT_URLCONF = "agentui.urls"
USE_I18N = False
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "runs",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "axes",
    "django_q",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "axes.middleware.AxesMiddleware",
]
# Single sign-on uses allauth's client and none of its tables, so the database is the same with and without it.
SIGN_ON_APPS = ["allauth.account", "allauth.socialaccount"]
SIGN_ON_MIDDLEWARE = "allauth.account.middleware.AccountMiddleware"
MIGRATION_MODULES = {"account": None, "socialaccount": None}
ACCOUNT_USER_MODEL_EMAIL_FIELD = None
if AGENTUI.sign_on:
    INSTALLED_APPS += SIGN_ON_APPS
    MIDDLEWARE += [SIGN_ON_MIDDLEWARE]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "OPTIONS": {"context_processors": ["django.template.context_processors.request"]},
    }
]
STATIC_URL = "/static/"
STATIC_ROOT = _ASSETS / "static"
# Room for the largest plan, percent-encoded, so that the reader is the one to refuse it.
DATA_UPLOAD_MAX_MEMORY_SIZE = 8_000_000
DATA_UPLOAD_MAX_NUMBER_FIELDS = 3_000


def _database() -> dict[str, Any]:
    database: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": AGENTUI.sqlite_file}
    if AGENTUI.database_url:
        if not AGENTUI.database_url.startswith(("sqlite:///", "postgres://", "postgresql://")):
            raise ConfigError("DATABASE_URL must begin with postgres:// or sqlite:///.")
        database = environ.Env.db_url_config(AGENTUI.database_url)
    if database["ENGINE"].endswith("sqlite3"):
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL"
        options = {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": pragmas}
    else:
        # A frozen process must not hold a run's lock for longer than its lease.
        idle = int(AGENTUI.lease_seconds * 1000)
        options = {
            "options": f"-c idle_in_transaction_session_timeout={idle} -c lock_timeout=20000",
            "connect_timeout": 10,
        }
    # In the web process each request has a thread of its own, whose connection must end with it.
    age = 600 if "Q_CLUSTER_NAME" in os.environ else 0
    return database | {
        "OPTIONS": options | database.get("OPTIONS", {}),
        "CONN_MAX_AGE": age,
        "CONN_HEALTH_CHECKS": True,
    }


DATABASES = {"default": _database()}

# The layer is not named "default", or each socket would subscribe by itself, and fail whenever Redis is down.
_REDIS = {"address": AGENTUI.redis_url, "socket_connect_timeout": 2, "socket_timeout": 5, "health_check_interval": 10}
_LAYER = {
    "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
    "CONFIG": {"hosts": [_REDIS], "prefix": "agentui"},
}
CHANNEL_LAYERS = {"announcements": _LAYER} if AGENTUI.redis_url else {}

# A job only means "look at this run". The lease and the reaper decide what is done again, not django-q2.
Q_CLUSTER = {
    "name": "agentui",
    "orm": "default",
    "poll": 0.05,
    "timeout": 30 * 86_400,
    "retry": 31 * 86_400,
    "recycle": -1,
    "save_limit": -1,
    "ack_failures": True,
    "scheduler": False,
    "log_level": "WARNING",
    # One worker hosts all of a cluster's runs.
    "workers": 1,
    "queue_limit": 1,
    "ALT_CLUSTERS": {},  # django-q2 requires the key once Q_CLUSTER_NAME is set
}
AGENTUI_RUNS_AT_ONCE = {"planning": 256, "execution": int(os.environ.get("AGENTUI_WORKERS", "256"))}

AUTH_USER_MODEL = "runs.User"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    # Without it, the sessions that began with a password end too.
    *["django.contrib.auth.backends.ModelBackend"] * AGENTUI.has_passwords,
    "sesame.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign_in"
LOGIN_REDIRECT_URL = "inbox"
SESAME_ONE_TIME = True
SESAME_MAX_AGE = timedelta(days=1)
SESAME_TOKEN_NAME = "token"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_LOCKOUT_TEMPLATE = "account/locked.html"
AXES_RESET_ON_SUCCESS = True
AXES_DISABLE_ACCESS_LOG = True

# Cookies ignore ports, so other programs on localhost would overwrite the usual names.
SESSION_COOKIE_NAME = "agentui_session"
CSRF_COOKIE_NAME = "agentui_csrf"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = AGENTUI.url.startswith("https://")
CSRF_TRUSTED_ORIGINS = [AGENTUI.url] if AGENTUI.url else []
CSRF_FAILURE_VIEW = "runs.web.views.problems.csrf_failure"
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

LOGGING = log_settings(as_json=AGENTUI.json_logs)
