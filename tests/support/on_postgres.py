"""`make test-postgres`: pytest, with this command's arguments, beside a PostgreSQL that holds every test's database."""

import os
import subprocess
import sys

from tests.support.postgres import Postgres

if __name__ == "__main__":
    postgres = Postgres()
    try:
        environ = os.environ | {"TEST_POSTGRES_URL": postgres.start().url}
        sys.exit(subprocess.call([sys.executable, "-m", "pytest", *sys.argv[1:]], env=environ))
    finally:
        postgres.remove()
