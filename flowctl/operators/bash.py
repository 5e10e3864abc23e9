"""Tasks that run a Bash command."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Container, Sequence
from typing import Any

from flowctl.authoring.definition.base_operator import BaseOperator
from flowctl.authoring.definition.sensor import ResidentSensor
from flowctl.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
)
from flowctl.authoring.notset import NOTSET, ArgNotSet
from flowctl.authoring.runtime.context import Context
from flowctl.authoring.scope import dialect_for
from flowctl.operators.subprocess_hook import (
    SubprocessHook,
    SubprocessResult,
    ending,
    environment,
    exit_codes,
)

# Found here, because a task's own `env` may have no PATH.
_BASH = shutil.which("bash") or "bash"
# Linux refuses an argument of 128 KiB, and a character may take four bytes.
_LONGEST_INLINE = 32_000
_LONGEST_QUOTE = 200


def _run(hook: SubprocessHook, script: object, **options: Any) -> SubprocessResult:
    if not isinstance(script, str):
        raise AirflowException(f"bash_command must be text, not {type(script).__name__}.")
    if len(script) <= _LONGEST_INLINE:
        return hook.run_command(command=[_BASH, "-c", script], **options)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sh") as file:
        file.write(script)
        file.flush()
        return hook.run_command(command=[_BASH, file.name], **options)


class BashOperator(BaseOperator):
    """Runs `bash_command`, and returns the last line that it prints."""

    template_fields: Sequence[str] = ("bash_command", "env", "cwd")
    template_ext: Sequence[str] = (".sh", ".bash")
    ui_color = "#f0ede4"

    def __init__(
        self,
        *,
        bash_command: str,
        env: dict[str, str] | None = None,
        append_env: bool = False,
        output_encoding: str = "utf-8",
        skip_on_exit_code: int | Container[int] | ArgNotSet | None = NOTSET,
        skip_exit_code: int | None = None,  # the name before Airflow 2.6
        cwd: str | None = None,
        output_processor: Callable[[str], Any] = str,
        xcom_push: bool | None = None,  # Airflow 1.10's
        **kwargs: Any,
    ) -> None:
        super().__init__(xcom_push=xcom_push, **kwargs)
        dialect = dialect_for(self)
        self.xcom_push_flag = bool(xcom_push) or not dialect.bash_pushes_on_request
        if isinstance(skip_on_exit_code, ArgNotSet):
            skip_on_exit_code = dialect.bash_skip_code
        self.bash_command = bash_command
        self.env = env
        self.append_env = append_env
        self.output_encoding = output_encoding
        self.skip_on_exit_code = exit_codes(
            skip_on_exit_code if skip_exit_code is None else skip_exit_code
        )
        self.cwd = cwd
        self.output_processor = output_processor

    @functools.cached_property
    def subprocess_hook(self) -> SubprocessHook:
        return SubprocessHook()

    def get_env(self, context: Context) -> dict[str, str]:
        return environment(self.env, inherit=self.env is None or self.append_env)

    def execute(self, context: Context) -> Any:
        if self.cwd is not None and not os.path.isdir(self.cwd):
            raise AirflowException(f"cwd must be a folder that exists, and {self.cwd} is not.")
        # Inheriting the environment is cheaper than copying it.
        inherits = self.env is None and type(self).get_env is BashOperator.get_env
        self.log.info("Running: %s", self.bash_command)
        result = _run(
            self.subprocess_hook,
            self.bash_command,
            env=None if inherits else self.get_env(context),
            output_encoding=self.output_encoding,
            cwd=self.cwd,
        )
        if result.exit_code in self.skip_on_exit_code:
            raise AirflowSkipException(f"The command {ending(result.exit_code)}, which means skip.")
        if result.exit_code:
            # Whole or not at all: half of a secret would get past the masking.
            quoted = 0 < len(result.output) <= _LONGEST_QUOTE
            said = f" Its last line: {result.output.strip()}" if quoted else ""
            raise AirflowException(f"The command {ending(result.exit_code)}.{said}")
        if not self.xcom_push_flag:
            return None
        line = self.subprocess_hook.last_line
        if self.do_xcom_push and line.length > line.limit:
            raise AirflowException(
                f"The command's last line, {line.length:,} characters, is too large for an XCom "
                f"(the limit is {line.limit >> 20} MB). Set do_xcom_push=False."
            )
        return self.output_processor(result.output)

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()


class BashSensor(ResidentSensor):
    """Waits until the command exits with 0. With `retry_exit_code`, any third code fails it."""

    template_fields: Sequence[str] = ("bash_command", "env")

    def __init__(
        self,
        *,
        bash_command: str,
        env: dict[str, str] | None = None,
        output_encoding: str = "utf-8",
        retry_exit_code: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.bash_command = bash_command
        self.env = env
        self.output_encoding = output_encoding
        self.retry_exit_code = retry_exit_code

    def poke(self, context: Context) -> bool:
        env = None if self.env is None else environment(self.env, inherit=False)
        code, _ = _run(
            SubprocessHook(), self.bash_command, env=env, output_encoding=self.output_encoding
        )
        if code and self.retry_exit_code not in (None, code):
            raise AirflowFailException(
                f"The command {ending(code)}, and only {self.retry_exit_code} means try again."
            )
        return code == 0

    def waiting_for(self, context: Context) -> str:
        return "its command to exit with 0"
