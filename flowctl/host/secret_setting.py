"""`python -m flowctl.host.secret_setting NAME`: prints a setting from the secrets backend."""

import sys
from contextlib import redirect_stdout

from flowctl.authoring.secrets.backend import get_custom_secret_backend
from flowctl.config.indirect import NOT_IN_BACKEND
from flowctl.host.files import loading

with redirect_stdout(sys.stderr):  # whatever the backend prints is no part of the value
    loading.prepare()
    value = get_custom_secret_backend().get_config(sys.argv[1])
if value is None:
    sys.exit(NOT_IN_BACKEND)
sys.stdout.write(str(value))
