"""The manual's shell examples, run as they are written against a real server."""

import re
import shutil
import subprocess

from tests.support.helpers import ROOT, missing, wait_for


def lines_of(page, number=0):
    return re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[number].strip().splitlines()


def test_the_api_record_and_retention_examples(shared_server):
    shutil.which("curl") or missing("curl", "Install it with your package manager.")
    server = shared_server(workers=1)
    start = (
        f'set -e; agentui() {{ {" ".join(server.program)} "$@"; }}; curl() {{ command curl -sSf --noproxy "*" "$@"; }}'
    )

    def shell(*lines):
        script = "\n".join([start, *lines]).replace("http://127.0.0.1:8000", server.url)
        done = subprocess.run(
            ["bash", "-c", script], env=server.environ, cwd=server.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    token, submit, read, approve = lines_of("api.md")
    until_reviewed = f'until ( {read.split("#")[0]} ) | grep -q \'"status": "review"\'; do sleep 0.1; done'
    shell(token, submit, until_reviewed, approve)
    api = server.api()
    assert "model endpoint" in api.until(1, "succeeded")["result"]
    wait_for(lambda: api.submit([]) >= 7)

    assert shell(*lines_of("record.md")).count("Verified") == 2
    shell(lines_of("retention.md")[0], lines_of("retention.md", 1)[0].replace("/srv/backups/", ""))
    assert (server.folder / "agentui.zip").stat().st_size > 0
