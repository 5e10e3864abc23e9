"""`flowctl scheduler`, and the flags that put any service in the background."""

from __future__ import annotations

import fcntl
import functools
import gc
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from flowctl.cli import output as out
from flowctl.cli.output import Command
from flowctl.config import settings
from flowctl.config.home import private_folder
from flowctl.spec.errors import Conflict, FlowctlError

_COLLECT_EVERY = 2000  # objects: unlike a command, a service needs short pauses and little memory
_FILE = click.Path(dir_okay=False, path_type=Path)
_OPTIONS = (
    click.option("-D", "--daemon", is_flag=True, help="Run in the background."),
    click.option("--pid", type=_FILE, help="Write the process id to this file."),
    click.option("-l", "--log-file", type=_FILE, help="Add all output to this file."),
    click.option("--stdout", type=_FILE, help="Add standard output to this file."),
    click.option("--stderr", type=_FILE, help="Add standard error to this file."),
)


def service(name: str) -> Callable[[Command], Command]:
    """Adds --daemon, --pid, --log-file, --stdout and --stderr. Put it next to the function."""

    def decorate(serve: Command) -> Command:
        @functools.wraps(serve)
        def command(daemon: bool, **options: Any) -> None:
            pid, log, stdout, stderr = map(options.pop, ("pid", "log_file", "stdout", "stderr"))
            if daemon:
                home = private_folder(settings.current().home)
                pid, log = pid or home / f"flowctl-{name}.pid", log or home / f"flowctl-{name}.log"
            for warning in settings.current().validate():
                out.note(warning)
            with _pid_file(pid, name) as record_pid:
                outputs = {1: stdout or log, 2: stderr or log}
                opened = {n: _open_log(path) for n, path in outputs.items() if path}
                if daemon:
                    _detach(
                        record_pid, f"The {name} runs in the background, logging to {outputs[2]}"
                    )
                else:
                    record_pid(os.getpid())
                for number, descriptor in opened.items():
                    os.dup2(descriptor, number)
                    os.close(descriptor)
                gc.set_threshold(_COLLECT_EVERY)
                serve(**options)

        return out.with_options(_OPTIONS)(command)

    return decorate


def _open_log(path: Path) -> int:
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


@contextmanager
def _pid_file(path: Path | None, name: str) -> Iterator[Callable[[int], object]]:
    """The lock tells a live process's file from one that a crash left."""
    if path is None:
        yield lambda pid: None
        return
    with path.open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(f"A {name} is running already: its process id is in {path}.") from None
        file.truncate(0)
        try:
            yield lambda pid: print(pid, file=file, flush=True)
        finally:
            if path.exists() and path.read_text().strip() == str(os.getpid()):  # not in a fork
                path.unlink()


def _detach(record_pid: Callable[[int], object], announcement: str) -> None:
    sys.stdout.flush()
    if child := os.fork():
        record_pid(child)
        out.say(f"{announcement} (process {child}).")
        os._exit(0)
    os.setsid()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)


@click.command()
@click.option("-n", "--num-runs", type=int, default=-1, hidden=True)
@click.option("-r", "--run-duration", type=float, default=-1, help="Stop after so many seconds.")
@click.option("-S", "--subdir", type=click.Path(exists=True, file_okay=False), hidden=True)
@service("scheduler")
def scheduler(num_runs: int, run_duration: float, subdir: str | None) -> None:
    """Read the DAG files, make their runs and start their tasks, until Ctrl-C or SIGTERM."""
    from flowctl.app.scheduler import serve

    if subdir:
        os.environ["FLOWCTL__CORE__DAGS_FOLDER"] = os.path.abspath(subdir)
        settings.current.cache_clear()
    rounds, seconds = max(num_runs, 0), max(run_duration, 0)  # Airflow's -1 is no limit
    raise SystemExit(serve(num_runs=rounds or None, run_duration=seconds or None))


@click.command()
@click.option("--hostname", help="It must run on this machine.")
@click.option("--local", is_flag=True, help="It must run on this very machine.")
@click.option(
    "--job-type",
    type=click.Choice(["SchedulerJob", "TriggererJob", "DagProcessorJob"]),
    expose_value=False,
    help="The scheduler does all three jobs.",
)
def check_jobs(hostname: str | None, local: bool) -> None:
    """Exit with 0 if a scheduler leads and is making progress, and with 1 if none does."""
    from flowctl.actions import health
    from flowctl.cli import session
    from flowctl.models import services

    with session.database().read() as conn:
        lease = services.lease(conn)
    hostname = socket.gethostname() if local else hostname
    if not health.scheduler_is_alive(lease):
        raise FlowctlError("No scheduler is alive.")
    if hostname not in (None, lease.hostname):
        raise FlowctlError(f"The leading scheduler is on {lease.hostname}, not on {hostname}.")
    out.say(f"A scheduler is alive on {lease.hostname} (process {lease.pid}).")
