"""Settings. Each can be set in the environment, or in .env.local during development."""

import os

# The model endpoint is configured here, and nowhere else.
ENDPOINT = os.environ.get("MODEL_ENDPOINT", "https://models.example.com/v1")
TOKEN = os.environ.get("MODEL_TOKEN", "")
TIMEOUT_SECONDS = float(os.environ.get("MODEL_TIMEOUT", "20"))
MAX_RETRIES = 3

# TODO: read the teams from the help desk, so that a new one needs no release.
TEAMS = ["billing", "delivery", "accounts"]
