"""The client for the model endpoint."""

import json
import time
import urllib.error
import urllib.request

import config


def complete(prompt: str) -> str:
    """Send the prompt to the configured endpoint, and retry while it is busy."""
    request = urllib.request.Request(
        f"{config.ENDPOINT}/complete",
        data=json.dumps({"prompt": prompt}).encode(),
        headers={"Authorization": f"Bearer {config.TOKEN}"},
    )
    for attempt in range(config.MAX_RETRIES):
        try:
            with urllib.request.urlopen(request, timeout=config.TIMEOUT_SECONDS) as response:
                return json.load(response)["text"]
        except urllib.error.HTTPError as error:
            if error.code != 429:
                raise
            # TODO: wait as long as the Retry-After header asks.
            time.sleep(2**attempt)
    raise TimeoutError("the model stayed busy")
