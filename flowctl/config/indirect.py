"""Settings whose variable, ending in `_CMD` or `_SECRET`, only says where to fetch the value."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from typing import NamedTuple

from flowctl.spec.errors import Invalid

ENDINGS = ("_cmd", "_secret")  # the first one that is set counts
NOT_IN_BACKEND = 3  # an exit status of `flowctl.host.secret_setting`

_TIME_LIMIT = 60
# Airflow fetches only secrets this way, and these words cover its providers' names for them.
_SECRET_NAME = re.compile("pass|secret|token|key|kwargs|dsn|conn|credential|transport|url|host")


def may_be_secret(key: str) -> bool:
    return bool(_SECRET_NAME.search(key))


class Indirect(NamedTuple):
    variable: str
    text: str  # a command, or a name in the secrets backend

    @property
    def in_backend(self) -> bool:
        return self.variable.upper().endswith("_SECRET")

    def fetch(self, environ: Mapping[str, str]) -> str | None:
        """None if the backend has no such value. No error quotes the command or its output."""
        import shlex
        import subprocess

        # Without this, a child that reads settings would start a child of its own.
        env = {
            name: value
            for name, value in environ.items()
            if name != self.variable
            and not (self.in_backend and re.match("AIRFLOW__.*_SECRET$", name))
        }
        # A backend is the user's code, which a service never loads.
        ask_backend = [sys.executable, "-P", "-m", "flowctl.host.secret_setting", self.text]
        try:
            command = ask_backend if self.in_backend else shlex.split(self.text)
            done = subprocess.run(
                command, env=env, input=b"", capture_output=True, timeout=_TIME_LIMIT, check=False
            )
        except subprocess.TimeoutExpired:
            raise Invalid(f"{self.variable} gave no value within {_TIME_LIMIT} s.") from None
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise Invalid(f"The command in {self.variable} cannot be run: {cause}.") from None
        if not done.returncode:
            return done.stdout.decode(errors="replace").strip()
        if not self.in_backend:
            raise Invalid(f"The command in {self.variable} exited with status {done.returncode}.")
        if done.returncode == NOT_IN_BACKEND:
            return None
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise Invalid(f"{self.variable} cannot be read from the secrets backend: {cause}")
